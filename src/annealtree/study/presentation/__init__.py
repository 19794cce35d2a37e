"""Tables, figures and verdicts, made from saved results alone."""

"""Tables as users have them: read from files, and encoded for the engine."""

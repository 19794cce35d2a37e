"""Effect trees: how near they come to known effects, and how far to trust their evaluation."""

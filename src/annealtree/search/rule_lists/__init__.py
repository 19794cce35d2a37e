"""The search for rule lists."""

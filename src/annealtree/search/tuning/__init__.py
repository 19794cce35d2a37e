"""Choosing the size of a model on held-out rows."""

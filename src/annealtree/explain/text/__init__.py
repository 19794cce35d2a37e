"""A tree as plain text, as a table of leaves, and in DOT."""

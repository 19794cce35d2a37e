"""Splits on two features: a few pairs join the columns, and any heuristic search uses them."""

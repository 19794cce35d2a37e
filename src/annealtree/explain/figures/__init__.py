"""Figures in matplotlib: a tree, its curves, and how well it predicts."""

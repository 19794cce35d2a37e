"""How well a tree predicts new rows, and how stable its splits are."""

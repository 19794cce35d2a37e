"""Kernels for objectives that judge the whole table of leaf sums at once."""

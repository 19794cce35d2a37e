"""The numba kernels and their array layouts. Nothing here knows pandas or checks its input."""

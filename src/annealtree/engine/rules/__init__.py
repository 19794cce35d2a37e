"""Rule lists: what one is, and the kernels that mine and prove them."""

"""Our annealer under `monotonic_cst`, `fixed_splits` and `max_variables`."""

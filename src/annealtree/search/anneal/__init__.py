"""Our annealer, the default search."""

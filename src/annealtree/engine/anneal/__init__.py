"""Our annealer."""

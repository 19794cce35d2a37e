"""Slow, obvious implementations that import nothing from the package."""

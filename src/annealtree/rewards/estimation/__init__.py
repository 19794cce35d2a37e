"""Each row's outcome under every treatment: reward models, their checks, and matching."""

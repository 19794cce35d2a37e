"""Is the default tree right on each kind of table? See `run`."""

"""Trees with slopes: a search over splits and linear terms together, in numpy."""

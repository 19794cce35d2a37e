"""Branch and bound over sets of rows. `solver` states the method; `layout` the arrays."""

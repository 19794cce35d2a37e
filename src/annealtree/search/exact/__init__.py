"""Branch and bound over sets of rows. `branch_and_bound` states the method."""

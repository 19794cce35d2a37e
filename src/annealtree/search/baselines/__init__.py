"""The searches that ours is measured against: greedy, local, and the thesis's annealing."""

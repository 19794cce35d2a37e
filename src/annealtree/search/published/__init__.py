"""The published searches: greedy growth, local search and the thesis's annealing."""

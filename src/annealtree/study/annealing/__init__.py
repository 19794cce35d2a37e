"""Annealing at work: a record of the published search, move by move, and its figures."""

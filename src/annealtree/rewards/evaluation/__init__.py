"""Judging a tree on rows that did not choose it. `policy` and `effects` are the ways in."""

# Pickles of release 0.1.0 name the class here.
from annealtree.rewards.evaluation.result import PolicyEvaluation as PolicyEvaluation

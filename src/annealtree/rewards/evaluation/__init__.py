"""Judging a policy on rows that did not choose it. `policy` is the way in."""

# Pickles of release 0.1.0 name the class here.
from annealtree.rewards.evaluation.result import PolicyEvaluation as PolicyEvaluation

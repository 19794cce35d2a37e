"""Counterfactual rewards from observed treatments, matching, and honest policy evaluation."""

"""Datasets, experiments, tables and figures: what the notebooks call."""

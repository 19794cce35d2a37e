"""Searches for objectives that do not sum over leaves: F1, ROC areas, user losses and budgets."""

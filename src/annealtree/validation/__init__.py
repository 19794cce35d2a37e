"""Judging a fitted tree: its scores on new rows, its rivals, its stability and its size."""

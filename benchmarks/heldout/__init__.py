"""Trees of equal size on new rows: `python -m benchmarks.heldout --help`.

These tables are for reporting only. Choose no setting on them. Early trials of the teacher saw
32 of them, so they flatter it a little.
"""

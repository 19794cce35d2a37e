"""Run the notebooks' steps as jobs with checkpoints, score their trees, and save the results."""

"""The methods, their scores, and the jobs that run them and write the results."""

"""Benchmarks, run by `python -m benchmarks`, and in `checks/` the tests that take long."""

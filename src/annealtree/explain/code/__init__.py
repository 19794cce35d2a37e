"""A model as code that runs elsewhere: SQL and Python. `logic` is what they start from."""

"""The catalogue of public datasets, how they are read, and their training and test rows."""

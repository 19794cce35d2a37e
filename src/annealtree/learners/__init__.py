"""Models other than ours: the matrix that they are given, and how they are fitted and read."""

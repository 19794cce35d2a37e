"""From a matrix and a task to a tree. `find` is the way in, and each search has a folder."""

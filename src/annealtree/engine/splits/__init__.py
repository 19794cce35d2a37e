"""One node's best split. `sweep` is the way in."""

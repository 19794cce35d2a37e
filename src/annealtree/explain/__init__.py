"""A fitted model for people to read: the view and its wording, then a folder a kind of export."""

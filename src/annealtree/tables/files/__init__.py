"""Opening each kind of file. `tables/reading.py` gives the columns their types."""

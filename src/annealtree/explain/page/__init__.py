"""A tree as one HTML page that works offline. `document.py` is the way in."""

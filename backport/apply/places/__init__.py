"""Finds changes that applied cleanly, but in the wrong place or for the second time."""

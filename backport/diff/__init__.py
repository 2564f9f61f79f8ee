"""Compares texts in memory: edits, conflict markers and ways to normalise lines."""

"""Compares the code that a pick depends on, in the source commit and in the backport."""

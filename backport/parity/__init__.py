"""Shows that a backport computes what its source computes."""

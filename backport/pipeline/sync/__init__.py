"""`backport sync`: try every missing commit, and publish those that can go."""

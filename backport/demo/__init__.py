"""`backport demo`: the real pipeline on a scratch repository made of our own op library."""

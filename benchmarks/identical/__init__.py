"""Whether a backport that is called identical compiles to the same functions as its source."""

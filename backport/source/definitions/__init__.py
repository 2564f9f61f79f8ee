"""The definitions of Python and C-like code, and which of them use which."""

"""Runs outside programs on a conflict: the resolver, generators and formatters."""

"""Runs the stages in order, for each command."""

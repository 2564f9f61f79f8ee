"""Stops commands in many ways, and checks that nothing is harmed and a rerun works."""

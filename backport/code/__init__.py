"""Reads source code out of git trees, without importing or building it."""

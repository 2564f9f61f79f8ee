"""Reads source trees out of git, without importing or building them."""

"""Carry op commits to release branches, and prove that they still compute the same."""

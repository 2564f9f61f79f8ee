"""Backport op commits to release branches, and test that they still compute the same."""

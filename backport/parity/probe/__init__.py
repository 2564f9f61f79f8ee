"""Runs in the user's interpreter: Python 3.8 or newer, with pytest, torch and nothing of ours.

`launch.py` loads this package under another name, so imports within it are relative.
"""

"""The sections of a pull request's body. `report/markdown.py` puts them in order."""

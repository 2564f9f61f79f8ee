"""Typed access to git. The only importer of GitPython."""

from backport.git.objects import Commit, Entry, Tree
from backport.git.repo import Repo

__all__ = ["Commit", "Entry", "Repo", "Tree"]

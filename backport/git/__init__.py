"""Typed access to git. The only importer of GitPython."""

from backport.git.objects import Commit, Entry
from backport.git.repo import Repo, Tree

__all__ = ["Commit", "Entry", "Repo", "Tree"]

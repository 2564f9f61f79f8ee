"""Builds a commit in a cached worktree, with the user's interpreter."""

from backport.build.builder import Builder, Built
from backport.build.interpreter import Interpreter, find_interpreter

__all__ = ["Builder", "Built", "Interpreter", "find_interpreter"]

"""Static checks of what a backport introduced. Nothing is imported or built."""

from backport.check.run import check, check_file

__all__ = ["check", "check_file"]

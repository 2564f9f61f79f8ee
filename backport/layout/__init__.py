"""Which op and device each file belongs to, and which of them a change touches."""

from backport.layout.changes import Touched, touched
from backport.layout.roles import Layout, Role

__all__ = ["Layout", "Role", "Touched", "touched"]

"""Which op and device each file belongs to, and which of them a change touches."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Layout", "Role", "Touched", "touched"]

if TYPE_CHECKING:
    from backport.layout.changes import Touched, touched
    from backport.layout.roles import Layout, Role
else:

    def __getattr__(name: str) -> object:
        # Every pick reads `layout.paths`, and a dry run needs none of the rest.
        if name not in __all__:
            raise AttributeError(name)
        module = "roles" if name in ("Layout", "Role") else "changes"
        return getattr(import_module(f"{__name__}.{module}"), name)

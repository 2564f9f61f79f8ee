"""Works out what to pick: the commits asked for, what they need, and what fixed them later."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Plan", "Selection", "make_plan", "pick_of"]

if TYPE_CHECKING:
    from backport.plan.planner import Plan, make_plan
    from backport.plan.selection import Selection, pick_of
else:

    def __getattr__(name: str) -> object:
        # `missing` lives here too, and should not wait for the apply and check stages to load.
        if name not in __all__:
            raise AttributeError(name)
        module = "planner" if name in ("Plan", "make_plan") else "selection"
        return getattr(import_module(f"{__name__}.{module}"), name)

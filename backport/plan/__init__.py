"""Works out what to pick: the commits asked for, what they need, and what fixed them later."""

from backport.plan.planner import Plan, make_plan
from backport.plan.selection import Selection, pick_of

__all__ = ["Plan", "Selection", "make_plan", "pick_of"]

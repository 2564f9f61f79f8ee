"""Finds a smaller form of a call that is slow on a stand-in. That form gets the variations."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, Callable

from .execute import Executor
from .protocol import Call, ReplayCase
from .shapes import ways_to_cut_down
from .triton_cpu import KERNEL as INTERPRETED

QUICK, SLOWEST_VARIED = 0.2, 1
"""In seconds of processor time, for one call."""
_MOST_PER_FUNCTION = 3


def cost_on_stand_in(outcome: dict[str, Any]) -> float:
    """Return the seconds that a call took on the emulator or in Triton's interpreter, else 0."""
    if outcome.get("is_too_large"):
        return math.inf
    is_interpreted = f"{INTERPRETED}@cpu" in outcome["kernels"]
    return float(outcome.get("seconds" if is_interpreted else "emulators_cost", 0))


class SmallerCalls:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._tried: Counter[str] = Counter()

    def form_of(self, case: ReplayCase, run: Callable[..., dict[str, Any]]) -> Call | None:
        """Record the first smaller form that the op accepts and runs quickly."""
        if case.call.is_cut_down:
            return None
        self._tried[case.function] += 1
        if self._tried[case.function] > _MOST_PER_FUNCTION:
            return None
        for cut in ways_to_cut_down(self._executor.subject(case, [])):
            outcome = run(steps=(steps := [["cut down", cut]]))
            is_sound = not (outcome["error"] or outcome["faults"])
            if is_sound and cost_on_stand_in(outcome) <= QUICK:
                return self._executor.record_cut_down(case, steps)
        return None

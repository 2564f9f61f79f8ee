"""Clears a difference whose differing lines all ran, on both sides, in calls that agreed."""

from collections.abc import Mapping, Sequence

from backport.compare.traced import NeededLines, needed_lines
from backport.compare.walk import Pair
from backport.model import Side
from backport.parity.journal import Journal
from backport.parity.observed import Observed
from backport.parity.probe.protocol import ReplayCase, ReplayOptions
from backport.parity.sides import Sides
from backport.parity.traces import Traces

_SIDES: tuple[Side, ...] = ("source", "backport")


def cleared(sides: Sides, seen: Observed, differences: Mapping[str, Pair]) -> list[str]:
    """Return the keys of the differences that the compared calls clear."""
    needed = {key: both for key, pair in differences.items() if (both := needed_lines(pair))}
    if not needed or "fault" in seen.blame.values():
        return []
    cases = [
        case
        for case in seen.cases
        if case.origin == "source" and case.id in seen.replayed.ends
        # The release branch may lack an option of the source, which the pick has no use for.
        if seen.blame.get(case.id) not in ("unreliable", "never-accepted")
    ]
    # A line is reported only for the first call that runs it, so the others come last.
    cases.sort(key=lambda case: not _is_evidence(seen, case))
    for place, side in enumerate(_SIDES):
        lines: dict[str, set[int]] = {}
        for own in (each[place] for each in needed.values()):
            lines.setdefault(own.path, set()).update(*own.statements)
        options = ReplayOptions(lines={path: sorted(each) for path, each in lines.items()})
        traced = sides.replay_on(side, "trace", cases if needed else [], options)
        needed = {
            key: each
            for key, each in needed.items()
            if _is_shown(sides.traces[side], seen, cases, traced, each[place])
        }
    return list(needed)


def _is_evidence(seen: Observed, case: ReplayCase) -> bool:
    return seen.agrees(case) and seen.expected(case).can_be_compared


def _is_shown(
    traces: Traces,
    seen: Observed,
    cases: Sequence[ReplayCase],
    traced: Journal,
    needed: NeededLines,
) -> bool:
    if not needed.name:  # Only the other side has this function.
        return True
    entering = []
    for case in cases:
        end = traced.ends.get(case.id)
        if not end or end.outcome != "traced":
            if not seen.agrees(case):
                return False
        elif (needed.path, needed.name) in traces.code_in(end):
            entering.append((case, end))
    if not all(seen.agrees(case) for case, _ in entering):
        return False
    shown = [(case, end) for case, end in entering if _is_evidence(seen, case)]
    ran = {line for _, end in shown for line in end.lines.get(needed.path, ())}
    # The tests' own inputs are too few, so the search must have reached it too.
    is_searched = any(case.is_searched for case, _ in shown)
    return is_searched and all(not ran.isdisjoint(lines) for lines in needed.statements)

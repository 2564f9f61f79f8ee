"""Tries the tests that were left out, to find some that reach what the chosen ones did not."""

import time
from collections.abc import Collection
from pathlib import Path

from backport.build import Built
from backport.model import Part
from backport.parity import coverage
from backport.parity.callers import callers_that_ran
from backport.parity.journal import Journal
from backport.parity.native_coverage import native_coverage
from backport.parity.probe.protocol import EndEvent
from backport.parity.sides import Sides
from backport.source.kinds import is_python


def tests_that_reach_more(sides: Sides, reached: Collection[str]) -> dict[str, list[str]]:
    """Search until each part is reached or the time is over. Return the tests' names, by file."""
    scope, runner = sides.scope, sides.runner
    wanted = [
        part
        for part in (*scope.parts, *scope.wishes.callers)
        if "ran" in part.needs and part.key not in reached
        if not part.devices or not set(part.devices).isdisjoint(runner.devices)
    ]
    pending, size = scope.choice.left_out, 1
    found: dict[str, set[str]] = {}
    if not (wanted and pending and runner.config.search_time):
        return {}
    counts = sides.scratch / "search-counts"
    with sides.built("backport") as built:
        deadline = time.monotonic() + runner.config.search_time
        counting = built.counting_in(counts)
        # Each run imports the project again, so the less likely files are tried together.
        while wanted and pending and (seconds := deadline - time.monotonic()) > 0:
            files, pending, size = pending[:size], pending[size:], 2 * size
            tests = runner.tests(counting, scope, only=files, seconds=seconds)
            whole = {*files} - {*scope.choice.narrowed} if time.monotonic() < deadline else ()
            sides.remember(scope, tests, whole=whole)
            new = _reached(sides, built, tests, counts, wanted)
            wanted = [part for part in wanted if part not in new]
            for end in (end for part in new for end in _tests_of(sides, part, tests)):
                file, _, name = end.id.partition("[")[0].partition("::")
                found.setdefault(file, set()).add(name)
    return {file: sorted(names) for file, names in found.items()}


def _reached(
    sides: Sides, built: Built, tests: Journal, counts: Path, parts: list[Part]
) -> list[Part]:
    scope, devices = sides.scope, sides.runner.devices
    ran = callers_that_ran(sides, built, tests, counts)
    native = native_coverage(built, counts, scope, sides.runner)
    counted = {each.part.key: each for each in native.parts}

    def has_run(part: Part) -> bool:
        if part.calls:
            return part.key in ran
        if part.key in counted:
            return not counted[part.key].problem
        if is_python(part.path) and coverage.has_run(scope, part, tests, devices) is False:
            return False
        return any(part in sides.traces["backport"].parts_in(end) for end in tests.ends.values())

    return list(filter(has_run, parts))


def _tests_of(sides: Sides, part: Part, tests: Journal) -> list[EndEvent]:
    """Return the tests that ran a part. For compiled code that no name leads to, all that may."""
    traces, ends = sides.traces["backport"], tests.ends.values()
    seen = [
        e for e in ends if part in traces.parts_in(e) or (part.path, part.name) in traces.code_in(e)
    ]
    return seen or [end for end in ends if end.kernels]

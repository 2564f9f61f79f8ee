"""Puts the evidence of several machines together, and decides again."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar, get_args

from backport.errors import UsageError
from backport.model import FileCoverage, OpResult, Stage, Target, TestResult
from backport.report.verdict import decide
from backport.report.wording import short, was_tested

# Of two accounts of one thing, the earlier in its list stands.
_RESULTS = ("failed", "passed", "not-exercised", "compiled", "unavailable")
_OUTCOMES = ("failed", "flaky", "failed-before", "passed", "no-op-called", "skipped")
_NO_REPORT = "No report came from a machine with this device."
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Run:
    """One folder's account of a backport."""

    target: Target
    origin: str
    device: str | None = None
    """The only device that it may vouch for."""
    evidence_only: bool = False
    """Project code ran where it was written, so it must not say what the backport is."""


def merge(ledger: Run, runs: Sequence[Run], expected: Iterable[str] = ()) -> Target:
    """`ledger` alone says what the backport is. `runs` can only add to its evidence.

    Each `expected` device that nothing ran on is shown as not run, and needs review.
    """
    expected = list(dict.fromkeys(expected))
    for run in (ledger, *runs):
        _require_matching(ledger, run)
    target = copy.deepcopy(ledger.target)
    if target.status != "failed":  # It only stopped an earlier attempt to publish.
        target.error, target.error_code = None, 0
    target.pull_request = None
    target.stages = [stage for stage in target.stages if stage != "publish"]
    for run in runs:
        _add(target, run, expected)
    _settle(target)
    _note_missing(target, expected)
    decide(target)
    return target


def earlier_run(published: Target) -> Run:
    """What a pull request already shows."""
    target = copy.deepcopy(published)
    for evidence in target.evidence:
        evidence.cached = True
    return Run(target, "the pull request")


def is_superseded(earlier: Target, runs: Iterable[Run]) -> bool:
    """Whether `runs` did again all that `earlier` did."""
    accounts = [_credible(run) for run in runs]
    if earlier.builds and not any(account.builds for account in accounts):
        return False
    owed = _devices(earlier) | {device for build in earlier.builds for device in build.devices}
    return owed <= {device for account in accounts for device in _devices(account)}


def _devices(target: Target) -> set[str]:
    return {device for evidence in target.evidence for device in evidence.devices}


def _require_matching(ledger: Run, run: Run) -> None:
    ours, theirs = ledger.target, run.target
    again = "Verify the current commits on that machine again, or leave that folder out."
    for tree in (theirs.tree, *(evidence.tree for evidence in theirs.evidence)):
        if tree != ours.tree:
            raise UsageError(
                f"The evidence in {run.origin} is stale: it is for tree {short(tree or 'none')}, "
                f"and the backport in {ledger.origin} has tree {short(ours.tree or 'none')}.",
                again,
            )
    if not (_carried(ours) <= _sources(theirs) and _carried(theirs) <= _sources(ours)):
        raise UsageError(
            f"{run.origin} and {ledger.origin} do not name the same source commits.", again
        )
    passed = {row.device for row in theirs.ops if row.result == "passed"}
    if unfounded := passed - _devices(theirs):
        raise UsageError(f"{run.origin} has results for {min(unfounded)}, but no run there.", again)


def _sources(target: Target) -> set[str]:
    return {commit.source for commit in target.commits}


def _carried(target: Target) -> set[str]:
    return {c.source for c in target.commits if c.outcome in ("picked", "adapted")}


def _was_cut_short(target: Target) -> bool:
    return bool(target.error) and target.status == "failed"


def _credible(run: Run) -> Target:
    """Its account, without the passes that it cannot vouch for."""
    other = copy.deepcopy(run.target)
    if run.device:
        for evidence in other.evidence:
            evidence.devices = [device for device in evidence.devices if device == run.device]
        for row in other.ops:
            if row.result == "passed" and row.device != run.device:
                row.result, row.detail, row.calls = "unavailable", _NO_REPORT, 0
    if _was_cut_short(other):  # It can still show a failure, but it proves nothing.
        other.ops = [row for row in other.ops if row.result != "passed"]
        other.evidence, other.stages = [], []
    return other


def _add(target: Target, run: Run, expected: Sequence[str]) -> None:
    other = _credible(run)
    if _was_cut_short(other):
        stopped = f"The run for {run.device or run.origin} stopped: {other.error}"
        (target.notes if run.device in expected else target.concerns).append(stopped)
    target.stages += [stage for stage in other.stages if stage in ("build", "parity")]
    for key in ("builds", "ops", "tests", "coverage", "evidence", "findings", "concerns", "notes"):
        getattr(target, key).extend(getattr(other, key))
    floors = [floor for floor in (target.coverage_floor, other.coverage_floor) if floor is not None]
    target.coverage_floor = max(floors, default=None)


def _settle(target: Target) -> None:
    ran = _devices(target)
    answered = {_missing(device) for device in ran}
    target.stages = [stage for stage in get_args(Stage) if stage in target.stages]
    target.ops = _ops(row for row in target.ops if not (row.device in ran and _is_placeholder(row)))
    target.tests = _tests(target.tests)
    target.coverage = _coverage(target.coverage)
    target.concerns = [concern for concern in _unique(target.concerns) if concern not in answered]
    target.notes, target.findings = _unique(target.notes), _unique(target.findings)
    target.builds = _unique(target.builds, lambda b: (b.side, b.result, b.detail, b.devices))
    target.evidence = _unique(target.evidence, lambda e: (e.devices, e.environment))


def _is_placeholder(row: OpResult) -> bool:
    return row.detail == _NO_REPORT and not row.required


def _ops(rows: Iterable[OpResult]) -> list[OpResult]:
    accounts: dict[tuple[str, str], list[OpResult]] = {}
    for row in rows:
        accounts.setdefault((row.op, row.device), []).append(row)
    merged = []
    for same in accounts.values():
        best = min(same, key=lambda r: (_RESULTS.index(r.result), r.drift, _is_placeholder(r)))
        best.required = any(row.required for row in same)
        merged.append(best)
    return merged


def _tests(tests: Sequence[TestResult]) -> list[TestResult]:
    best: dict[str, TestResult] = {}
    for test in sorted(tests, key=lambda test: _OUTCOMES.index(test.outcome)):
        best.setdefault(test.id, test)
    return [best[name] for name in dict.fromkeys(test.id for test in tests)]


def _coverage(files: Sequence[FileCoverage]) -> list[FileCoverage]:
    lines: dict[str, tuple[set[int], set[int]]] = {}
    for file in files:
        covered, uncovered = lines.setdefault(file.path, (set(), set()))
        covered.update(file.covered)
        uncovered.update(file.uncovered)
    return [
        FileCoverage(path, sorted(covered), sorted(uncovered - covered))
        for path, (covered, uncovered) in lines.items()
    ]


def _note_missing(target: Target, expected: Sequence[str]) -> None:
    nothing_to_run = was_tested(target) and not (target.ops or target.tests or target.builds)
    if nothing_to_run or target.head in (None, target.base):
        return
    ops = dict.fromkeys(row.op for row in target.ops)
    known = {(row.op, row.device) for row in target.ops}
    for device in expected:
        if device not in _devices(target):
            target.concerns = _unique([*target.concerns, _missing(device)])
            target.ops += [
                OpResult(op, device, "unavailable", _NO_REPORT)
                for op in ops
                if (op, device) not in known
            ]


def _missing(device: str) -> str:
    return f"Nothing was run on {device}: no job with that device gave a result."


def _unique(items: Sequence[_Item], key: Callable[[_Item], object] = str) -> list[_Item]:
    first: dict[str, _Item] = {}
    for item in items:
        first.setdefault(repr(key(item)), item)  # Most of the report's values cannot be hashed.
    return list(first.values())

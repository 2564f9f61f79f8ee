"""Turns what the stages found into a status. Nothing else decides one."""

import copy
from collections.abc import Iterator

from backport.model import UNBUILT, Status, Target
from backport.report.wording import short, some

_GRAVITY: dict[Status, int] = {
    "ready": 0,
    "already-present": 0,
    "needs-review": 1,
    "failed": 2,
    "conflict": 2,
}


def decide(target: Target) -> None:
    """Set `status` and `reasons` from the target's other fields."""
    if target.error and target.status == "failed":
        target.reasons = [target.error]
    elif target.conflict:
        paths = some(file.path for file in target.conflict.files)
        target.status = "conflict"
        target.reasons = [f"{short(target.conflict.source)} conflicts in {paths}."]
    elif failures := list(_failures(target)):
        target.status, target.reasons = "failed", failures
    elif _already_present(target):
        target.status, target.reasons = "already-present", [f"{target.branch} lacks nothing of it."]
    else:
        target.reasons = list(_concerns(target))
        target.status = "needs-review" if target.reasons else "ready"


def is_publishable(target: Target) -> bool:
    """It has commits, and nothing has failed."""
    return target.status in ("ready", "needs-review") and target.head not in (None, target.base)


def lacks_its_reason(target: Target) -> bool:
    """Whether deciding again would give a better status, as when part of a report is lost."""
    again = copy.copy(target)
    decide(again)
    return _GRAVITY[again.status] < _GRAVITY[target.status]


def _already_present(target: Target) -> bool:
    return target.head in (None, target.base) and all(
        commit.outcome == "already-present" for commit in target.commits
    )


def _failures(target: Target) -> Iterator[str]:
    if lost := [hunk.path for hunk in target.hunks if hunk.fate in ("lost", "conflict")]:
        yield f"Hunks were lost in {some(lost)}."
    if errors := [finding.path for finding in target.findings if finding.severity == "error"]:
        yield f"The checks found errors in {some(errors)}."
    if any(build.side == "backport" and build.result == "failed" for build in target.builds):
        yield "The backport does not build."
    failed = [row for row in target.ops if row.result == "failed" and not row.drift]
    if failed:
        yield f"Parity failed for {some(f'{row.op} on {row.device}' for row in failed)}."
    if tests := [test.id for test in target.tests if test.outcome == "failed"]:
        yield f"The pick breaks {some(tests)}."
    covered = sum(len(file.covered) for file in target.coverage)
    changed = covered + sum(len(file.uncovered) for file in target.coverage)
    if target.coverage_floor is not None and 100 * covered < target.coverage_floor * changed:
        yield (
            f"The tests run {covered} of {changed} changed lines, "
            f"under the floor of {target.coverage_floor:g}%."
        )


def _concerns(target: Target) -> Iterator[str]:
    yield from target.concerns
    if target.commits and target.head in (None, target.base) and "apply" in target.stages:
        yield f"Nothing is left to carry to {target.branch}: what it lacks was dropped."
    if paths := [hunk.path for hunk in target.hunks if hunk.review]:
        yield f"Check how the changes to {some(paths)} were carried."
    if paths := [finding.path for finding in target.findings if finding.kind == UNBUILT]:
        yield f"No build rule of {target.branch} covers {some(paths)}."
    for fix in target.fixes:
        if fix.reverts:
            yield f"{short(fix.sha)} later reverted part of this on the source branch."
    if drifted := [f"{row.op} on {row.device}" for row in target.ops if row.drift]:
        yield f"The branches already differed before the pick in {some(drifted)}."
    unproven = [
        row for row in target.ops if row.required and row.result not in ("passed", "failed")
    ]
    for device in dict.fromkeys(row.device for row in unproven):
        ops = some(row.op for row in unproven if row.device == device)
        yield f"Parity did not run on {device} for {ops}."
    if flaky := [test.id for test in target.tests if test.outcome == "flaky"]:
        yield f"{some(flaky)} failed once and passed when run again."

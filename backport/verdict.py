"""Decides the status of a backport. No other code knows what is ready or mergeable."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from backport.model import UNBUILT, UNCHECKED, OpResult, Status
from backport.phrases import short, some
from backport.results import GapCode, Results, Run
from backport.runs import merge_runs

Code = Literal[
    GapCode,
    "error",
    "conflict",
    "already-present",
    "hunk-lost",
    "check-failed",
    "build-failed",
    "parity-failed",
    "test-failed",
    "coverage-below-floor",
    "no-source-commit",
    "extra-changes",
    "all-dropped",
    "hunk-needs-review",
    "no-build-rule",
    "not-checked",
    "wrong-place",
    "already-there",
    "too-new",
    "version-changed",
    "shipped-notes",
    "interface-broken",
    "code-differs",
    "reverted",
    "drift",
    "op-not-compared",
    "flaky-test",
    "nothing-compared",
]


_WARNINGS_TO_REVIEW: dict[str, tuple[Code, str]] = {
    UNBUILT: ("no-build-rule", "No build rule of {branch} covers {paths}."),
    UNCHECKED: ("not-checked", "The checks could not finish for {paths}."),
    "wrong-place": (
        "wrong-place",
        "A change to {paths} is not in the function that it was made for.",
    ),
    "already-there": ("already-there", "{branch} may already have the change to {paths}."),
    "too-new": (
        "too-new",
        "The change to {paths} needs newer tools or packages than {branch} declares.",
    ),
    "version-changed": ("version-changed", "The project's version changes in {paths}."),
    "shipped-notes": ("shipped-notes", "The notes of a released version change in {paths}."),
    "interface-broken": (
        "interface-broken",
        "The change to {paths} breaks the public interface of {branch}.",
    ),
}
"""The kinds of finding that need review, although they are no errors."""


class Reason(Struct, frozen=True):
    code: Code
    text: str


class Verdict(Struct, frozen=True):
    status: Status
    reasons: Sequence[Reason]
    publishable: bool = False
    """It has commits, and nothing failed."""
    mergeable: bool = False
    """It was built and tested, and is ready. Without it, a pull request is a draft."""


def decide(results: Results) -> Verdict:
    """Return the verdict for the stages that ran."""
    if results.error and results.error.before_verdict:
        return Verdict("failed", [Reason("error", results.error.text)])
    if conflict := results.conflict:
        text = f"{short(conflict.source)} conflicts in {some(f.path for f in conflict.files)}."
        return Verdict("conflict", [Reason("conflict", text)])
    merged = merge_runs(results)
    if failures := list(_failures(results, merged)):
        return Verdict("failed", failures)
    if not results.has_commits and all(c.outcome == "already-present" for c in results.commits):
        text = f"{results.branch} already contains these changes."
        return Verdict("already-present", [Reason("already-present", text)])
    if reasons := [*_commits_to_review(results), *_missing_evidence(results, merged)]:
        reasons.sort(key=lambda reason: not reason.code.startswith("resolver-"))
        return Verdict("needs-review", reasons, results.has_commits)
    mergeable = results.has_commits and _has_evidence(results) and not results.error
    return Verdict("ready", [], results.has_commits, mergeable)


def is_accepted(results: Results, row: OpResult) -> bool:
    """Whether `parity.accept-identical` stands in for a required run that did not happen."""
    is_missing = row.required and row.result not in ("passed", "failed")
    return is_missing and any(c.accepted and c.device == row.device for c in results.comparisons)


def _has_evidence(results: Results) -> bool:
    """Whether one run did all that this kind of change needs."""

    def is_enough(run: Run) -> bool:
        built = any(build.side == "backport" and build.result != "failed" for build in run.builds)
        rows = (row for row in run.ops if not row.against_release)
        compared = any(row.result == "passed" or is_accepted(results, row) for row in rows)
        return {"nothing": True, "build": built, "parity": built and compared}[results.needs]

    return any(run.tested and is_enough(run) for run in results.runs)


def _failures(results: Results, merged: Run) -> Iterator[Reason]:
    if paths := [hunk.path for hunk in results.hunks if hunk.fate in ("lost", "conflict")]:
        yield Reason("hunk-lost", f"Hunks were lost in {some(paths)}.")
    if paths := [finding.path for finding in results.findings if finding.severity == "error"]:
        yield Reason("check-failed", f"The checks found errors in {some(paths)}.")
    broken = (b for b in merged.builds if b.result == "failed" and not b.failed_before)
    if any(build.side == "backport" for build in broken):
        yield Reason("build-failed", "The backport does not build.")
    failed = [row for row in merged.ops if row.result == "failed" and not row.drift]
    if cells := [f"{row.op} on {row.device}" for row in failed]:
        yield Reason("parity-failed", f"Parity failed for {some(cells)}.")
    if tests := [test.id for test in merged.tests if test.outcome == "failed"]:
        yield Reason("test-failed", f"The backport breaks {some(tests)}.")
    covered = sum(len(file.covered) for file in merged.coverage)
    changed = covered + sum(len(file.uncovered) for file in merged.coverage)
    if (floor := merged.coverage_floor) is not None and 100 * covered < floor * changed:
        text = f"The tests run {covered} of {changed} changed lines, under the floor of {floor:g}%."
        yield Reason("coverage-below-floor", text)


def _commits_to_review(results: Results) -> Iterator[Reason]:
    if not results.commits:
        text = "No source commit was found, so lost hunks cannot be found either."
        yield Reason("no-source-commit", f"{text} Name the source commits after the range.")
    elif not results.has_commits:
        text = f"Nothing is left to backport: the changes that {results.branch} lacks were dropped."
        yield Reason("all-dropped", text)
    elif paths := [extra.path for extra in results.extra_changes]:
        yield Reason("extra-changes", f"Some changes to {some(paths)} are in no source commit.")
    if paths := [hunk.path for hunk in results.hunks if hunk.review]:
        yield Reason("hunk-needs-review", f"Check how the changes to {some(paths)} were applied.")
    for kind, (code, text) in _WARNINGS_TO_REVIEW.items():
        if paths := [finding.path for finding in results.findings if finding.kind == kind]:
            yield Reason(code, text.format(branch=results.branch, paths=some(paths)))
    if names := [f"`{difference.name}`" for difference in results.differences]:
        text = f"The change depends on code that differs from the source's: {some(names)}."
        yield Reason("code-differs", text)
    for fix in results.fixes:
        if fix.reverts:
            text = f"{short(fix.sha)} later reverted part of this change on the source branch."
            yield Reason("reverted", text)


def _missing_evidence(results: Results, merged: Run) -> list[Reason]:
    reasons = [Reason(gap.code, gap.text) for gap in merged.gaps]
    if cells := [f"{row.op} on {row.device}" for row in merged.ops if row.drift]:
        text = f"The branches already differed before the pick in {some(cells)}."
        reasons.append(Reason("drift", text))
    waiting = [row for row in merged.ops if row.required and row.result not in ("passed", "failed")]
    for device in sorted({row.device for row in waiting if not is_accepted(results, row)}):
        ops = some(row.op for row in waiting if row.device == device)
        text = f"Parity did not run on {device} for {ops}."
        if any(each.acceptable and each.device == device for each in results.comparisons):
            text += (
                " Its code is the same as the source's, so `parity.accept-identical` would help."
            )
        reasons.append(Reason("op-not-compared", text))
    if tests := [test.id for test in merged.tests if test.outcome == "flaky"]:
        text = f"{some(tests)} failed once and passed when run again."
        reasons.append(Reason("flaky-test", text))
    if results.runs and not reasons and not _has_evidence(results):
        text = "No call was compared with the source commit, so this change has no evidence."
        reasons.append(Reason("nothing-compared", text))
    return reasons

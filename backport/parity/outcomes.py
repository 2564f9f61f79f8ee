"""Tells the tests that the pick broke from those that failed before, or fail by chance."""

from collections.abc import Sequence

from backport.model import TestResult
from backport.parity.supervisor import End, Journal

RERUNS = 2
_FAILED = ("failed", "stopped")


def failures(journal: Journal) -> list[str]:
    return [end.id for end in journal.ends.values() if end.outcome in _FAILED]


def may_be_flaky(end: End) -> bool:
    """A crash is never put down to chance, and no seed helps a file that does not import."""
    return end.outcome == "failed" and "::" in end.id


def classify(
    backport: Journal, reruns: Sequence[Journal], before: Journal, source: Journal
) -> list[TestResult]:
    return [_classify(end, reruns, before, source) for end in backport.ends.values()]


def _classify(end: End, reruns: Sequence[Journal], before: Journal, source: Journal) -> TestResult:
    if end.outcome == "skipped":
        return TestResult(end.id, "skipped", end.detail)
    if end.outcome not in _FAILED:
        return TestResult(end.id, "passed" if end.called else "no-op-called")
    if any(rerun.outcome(end.id) == "passed" for rerun in reruns):
        return TestResult(end.id, "flaky", end.detail)
    if _fails_alike(end, before):
        return TestResult(end.id, "failed-before", end.detail)
    is_new = before.outcome(end.id) != "passed"
    if is_new and end.outcome == "failed" and _fails_alike(end, source):
        return TestResult(end.id, "failed-before", f"{end.detail} (also on the source commit)")
    return TestResult(end.id, "failed", end.detail)


def _fails_alike(end: End, other: Journal) -> bool:
    """An old failed assertion does not excuse a new crash."""
    return not other.trouble and other.outcome(end.id) == end.outcome

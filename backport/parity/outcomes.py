"""Tells the tests that the pick broke from those that failed before, or fail by chance."""

from backport.model import TestResult
from backport.parity.supervisor import EndEvent, Journal

RERUNS = 2
FAILED = ("failed", "stopped")


def may_be_flaky(end: EndEvent) -> bool:
    """Whether another seed may help. It does not for a crash, or a file that does not import."""
    return end.outcome == "failed" and "::" in end.id


def classify(end: EndEvent, reruns: list[Journal], before: Journal, source: Journal) -> TestResult:
    if end.outcome == "skipped":
        return TestResult(end.id, "skipped", end.detail)
    if end.outcome not in FAILED:
        return TestResult(end.id, "passed" if end.called else "no-op-called")
    if any(rerun.outcome(end.id) == "passed" for rerun in reruns):
        return TestResult(end.id, "flaky", end.detail)
    if _fails_alike(end, before):
        return TestResult(end.id, "failed-before", end.detail)
    is_new = before.outcome(end.id) != "passed"
    if is_new and end.outcome == "failed" and _fails_alike(end, source):
        return TestResult(end.id, "failed-before", f"{end.detail} (also on the source commit)")
    return TestResult(end.id, "failed", end.detail)


def _fails_alike(end: EndEvent, other: Journal) -> bool:
    """Whether the test has the same outcome there. A failed assertion does not excuse a crash."""
    return not other.error and other.outcome(end.id) == end.outcome

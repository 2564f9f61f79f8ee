"""Tells the tests that the pick broke from those that failed before, or fail by chance."""

from collections.abc import Collection

from backport.model import TestResult
from backport.parity.journal import Journal
from backport.parity.probe.protocol import EndEvent

RERUNS = 2
FAILED = ("failed", "stopped")


def may_be_flaky(end: EndEvent) -> bool:
    """Whether another seed may help. It does not for a crash, or a file that does not import."""
    return end.outcome == "failed" and "::" in end.id


def is_known_to_fail(end: EndEvent, before: Journal, changed: Collection[str]) -> bool:
    """Whether the same test fails in the same way without the pick."""
    return end.id.partition("::")[0] not in changed and _fails_alike(end, before)


def classify(
    end: EndEvent,
    reruns: list[Journal],
    before: Journal,
    picked_tests_before: Journal,
    source: Journal,
    changed: Collection[str],
) -> TestResult:
    """`before` ran the target's own tests, and `picked_tests_before` the `changed` ones there."""
    if end.outcome == "skipped":
        return TestResult(end.id, "skipped", end.detail)
    if end.on_stand_in:
        return TestResult(end.id, "skipped", "It ran on a stand-in, where its checks show nothing.")
    if end.outcome not in FAILED:
        is_fixed = fails_without(end.id, before, picked_tests_before, changed)
        return TestResult(end.id, "passed" if end.called else "no-op-called", "", is_fixed)
    if any(rerun.outcome(end.id) == "passed" for rerun in reruns):
        return TestResult(end.id, "flaky", end.detail)
    if _fails_alike(end, before):
        return TestResult(end.id, "failed-before", end.detail)
    is_new = before.outcome(end.id) != "passed"
    if is_new and end.outcome == "failed" and _fails_alike(end, source):
        return TestResult(end.id, "failed-before", f"{end.detail} (also on the source commit)")
    return TestResult(end.id, "failed", end.detail)


def fails_without(
    test: str, before: Journal, picked_tests_before: Journal, changed: Collection[str]
) -> bool:
    file = test.partition("::")[0]
    without = picked_tests_before if file in changed else before
    # A file that does not import has no outcome for each of its tests.
    old = without.ends.get(test) or without.ends.get(file)
    return bool(old and old.outcome in FAILED and not without.foreign)


def _fails_alike(end: EndEvent, other: Journal) -> bool:
    """Whether the test has the same outcome there. A failed assertion does not excuse a crash."""
    return not other.error and other.outcome(end.id) == end.outcome

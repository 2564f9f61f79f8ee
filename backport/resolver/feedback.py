"""Says what is wrong with an attempt, so that the next one can fix it."""

from collections.abc import Iterator

from msgspec import Struct

from backport.phrases import place
from backport.results import Results
from backport.runs import merge_runs
from backport.verdict import decide

_FIXABLE = {"hunk-lost", "check-failed", "build-failed", "parity-failed", "test-failed"}


class Problem(Struct, frozen=True):
    text: str
    detail: str = ""
    """A diff, a compiler's error or a failing input."""
    path: str | None = None
    is_lost_hunk: bool = False


def can_help(results: Results) -> bool:
    """Whether the pick conflicts, or fails for a reason that is in its code."""
    return any(reason.code in {"conflict", *_FIXABLE} for reason in decide(results).reasons)


def static_problems(results: Results) -> Iterator[Problem]:
    """Yield the lost hunks and the errors of the checks."""
    for hunk in results.hunks:
        if hunk.fate == "lost":
            text = f"A hunk of the commit is lost, at {place(hunk.path, hunk.line)}. {hunk.reason}"
            yield Problem(text, hunk.original, hunk.path, is_lost_hunk=True)
    for each in results.findings:
        if each.severity == "error":
            yield Problem(f"{place(each.path, each.line)}: {each.message}", path=each.path)


def run_problems(results: Results) -> Iterator[Problem]:
    """Yield the failures of the build, of parity and of the tests."""
    run = merge_runs(results)
    for build in run.builds:
        if build.side == "backport" and build.result == "failed":
            yield Problem("The backport does not build.", build.detail)
    for row in run.ops:
        if row.result == "failed" and not row.drift:
            text = f"`{row.op}` on {row.device} does not compute what it should."
            yield Problem(text, f"{row.detail}\n{row.example}".strip())
    for test in run.tests:
        if test.outcome == "failed":
            yield Problem(f"The test `{test.id}` fails.", test.detail)

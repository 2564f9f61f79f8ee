"""The words that the terminal, Markdown and JUnit forms of a report share."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from backport.model import Build, DeviceComparison, Difference, Hunk, OpResult, TestResult
from backport.phrases import count, some, without_colours
from backport.report.schema import Target
from backport.runs import unique
from backport.secrets import redact

Tone = Literal["good", "warning", "error", "neutral"]
"""Chooses a colour, an icon or a JUnit mark. The severity of a finding is a tone too."""
WORST_FIRST: tuple[Tone, ...] = ("error", "warning", "good", "neutral")

# Escape sequences and direction overrides could make a report show something it does not say.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")
_SIDES = {
    "backport": "backport",
    "source": "source commit",
    "target": "target before the pick",
    "source-parent": "source before the pick",
}
_BUILD_RESULTS: dict[str, tuple[Tone, str]] = {
    "built": ("good", "built"),
    "no-extension": ("warning", "no extension was built"),
    "not-needed": ("neutral", "nothing to build"),
    "failed": ("error", "failed"),
}
_OP_NOT_COMPARED = {
    "compiled": "compiled, not run",
    "not-exercised": "not exercised",
    "unavailable": "not run",
}
_HUNK_FATES = {
    "landed": "landed unchanged",
    "adapted": "adapted",
    "present": "already there",
    "dropped": "dropped",
    "conflict": "in conflict",
    "lost": "lost",
}
TEST_OUTCOMES = {
    "failed": "failed",
    "flaky": "flaky",
    "failed-before": "failed before the pick too",
    "passed": "passed",
    "no-op-called": "passed without calling an op",
    "skipped": "skipped",
}
_LONGEST_CHAIN = 6
_MOST_FILES = 5
FAILING_OUTCOMES = ("failed", "flaky", "failed-before")


def printable(text: str) -> str:
    """Drop colours, and replace tokens, control characters and bytes that are not UTF-8."""
    valid = redact(without_colours(text)).encode(errors="replace").decode()
    return _CONTROL.sub("?", valid.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(filter(None, map(str.strip, printable(text).split("\n"))))


def first_lines(value: str, most: int) -> str:
    lines = value.strip("\n").split("\n")
    if len(lines) > most:
        lines[most - 1 :] = [f"… and {len(lines) - most + 1} more lines"]
    return "\n".join(lines)


def short_name(revision: str) -> str:
    return revision if len(revision) <= 100 else revision[:100] + "…"


def was_tested(target: Target) -> bool:
    return "parity" in target.stages


def headline(target: Target) -> tuple[Tone, str]:
    if target.status == "ready" and not was_tested(target):
        return "warning", "Applies and passes the checks, but was not built or tested"
    headlines: dict[str, tuple[Tone, str]] = {
        "ready": ("good", "Ready to merge"),
        "needs-review": ("warning", "Needs review before merging"),
        "already-present": ("neutral", "Already present; nothing to backport"),
        "conflict": ("error", "Conflict; a person has to resolve it"),
        "failed": ("error", "Could not finish" if target.error else "Failed; do not merge"),
    }
    return headlines[target.status]


def status_reasons(target: Target) -> list[str]:
    """Return the reasons for the status and the error that stopped the run, each once."""
    return unique([*target.reasons, *target.concerns, *filter(None, [target.error])])


def op_result(row: OpResult) -> tuple[Tone, str]:
    if row.result == "passed":
        words = "same as before the pick" if row.against_release else "passed"
        return "good", f"{words} in Triton's interpreter" if row.interpreted else words
    if row.result == "failed":
        return ("warning", "differs, as before the pick") if row.drift else ("error", "failed")
    if row.proved_by:
        return "good", "not compared; the pick's own test passes"
    tone: Tone = "warning" if row.required and not row.accepted else "neutral"
    if row.stand_in:
        return tone, f"{row.stand_in} on a stand-in; not run on the device"
    if row.same_as:
        return tone, f"{one_line(same_code(row.same_as))}; not run here"
    return tone, _OP_NOT_COMPARED[row.result]


def op_cell(row: OpResult) -> tuple[Tone, str]:
    """Like `op_result`, for a table, which also marks a required result that is missing."""
    tone, words = op_result(row)
    return tone, f"{words} (required)" if is_awaited(row) else words


def is_awaited(row: OpResult) -> bool:
    """Whether the backport needs this result, and does not have it."""
    return row.required and not row.accepted and row.result in _OP_NOT_COMPARED


def suggested_commands(target: Target, rows: Iterable[OpResult]) -> list[tuple[str, str]]:
    """Return pairs of a purpose and a command, with each command once."""
    found = {}
    for row in rows:
        if row.command and row.result == "failed":
            found[row.command] = f"To reproduce it on {row.device}"
        elif (
            row.command
            and row.result != "passed"
            and not row.accepted
            and target.status != "failed"
        ):
            folder = shlex.quote(f"on-{row.device}")
            script = f"{row.command} --report-dir {folder}\nbackport publish {folder}"
            found[script] = f"To add a result from a machine with {row.device}"
    return [(purpose, script) for script, purpose in found.items()]


def use_chain(difference: Difference) -> str:
    """Say how the change reaches a difference. A long chain keeps its two ends."""
    if difference.test:
        return f"`{difference.test}` uses both it and the change"
    chain = [f"`{name}`" for name in (*difference.used_by, difference.name)]
    if len(chain) > _LONGEST_CHAIN:
        chain[2:-3] = [f"{len(chain) - 5} more"]
    return f"used by {' -> '.join(chain)}" if difference.used_by else "the pick changes it too"


def files_with_count(paths: Sequence[str], shown: Callable[[str], str] = one_line) -> str:
    return f"{count(len(paths), 'file')}: {some(map(shown, paths), _MOST_FILES)}"


def causes(target: Target, difference: Difference) -> list[tuple[str, str]]:
    """Return each commit behind a difference, with where it is."""
    subjects = {commit.sha: f": {commit.subject}" for commit in target.prerequisites}
    return [
        (
            sha,
            f"not picked{subjects.get(sha, '')}"
            if sha in difference.unpicked
            else f"only on {target.branch}",
        )
        for sha in difference.commits
    ]


def same_code(source: str) -> str:
    """Device code is all from the binding on. The Python that calls it may still differ."""
    return f"same device code as {short_name(source)}"


def device_code(target: Target, comparisons: Iterable[DeviceComparison]) -> list[tuple[Tone, str]]:
    """Say whether the touched devices' code is the source's. Devices that agree share a line."""
    source = target.source_branch or "the source"
    found: dict[tuple[Tone, str], list[str]] = {}
    for each in comparisons:
        words = same_code(source)
        if not each.identical:
            words = f"not the same as {short_name(source)}; {each.reason}"
        elif each.reason and each.for_all_ops:
            words += f"; in the Python that calls it, {each.reason}"
        elif each.reason:
            words += f" for what the change uses; in the rest of these ops, {each.reason}"
        tone: Tone = "good" if each.identical and not each.reason else "neutral"
        found.setdefault((tone, words), []).append(each.device)
    return [(tone, f"{', '.join(names)}: {words}") for (tone, words), names in found.items()]


def build_result(build: Build) -> tuple[Tone, str, str]:
    """Return the tone, what was built, and the result."""
    tone, words = _BUILD_RESULTS[build.result]
    if build.failed_before:
        tone, words = "warning", "failed, as it does without the pick"
    if build.result == "built" and build.seconds >= 1:
        words += f" in {build.seconds:.0f} s"
    return tone, _SIDES[build.side], words


def devices(rows: Iterable[OpResult]) -> list[str]:
    return sorted({row.place for row in rows}, key=lambda name: (name != "cpu", name))


def hunk_counts(target: Target) -> str:
    return _counts((hunk.fate for hunk in target.hunks), _HUNK_FATES)


def test_counts(target: Target) -> str:
    return _counts((test.outcome for test in target.tests), TEST_OUTCOMES)


def _counts(values: Iterable[str], words: Mapping[str, str]) -> str:
    counts = Counter(values)
    return ", ".join(f"{counts[value]} {word}" for value, word in words.items() if counts[value])


def notable_hunks(target: Target) -> list[Hunk]:
    """Return the hunks that need review, and then the others that did not apply unchanged."""
    hunks = [hunk for hunk in target.hunks if hunk.fate != "landed" or hunk.review]
    return sorted(hunks, key=lambda hunk: (not needs_review(hunk), hunk.fate == "present"))


def needs_review(hunk: Hunk) -> bool:
    return hunk.review or hunk_severity(hunk) == "error"


def hunk_severity(hunk: Hunk) -> Tone:
    return "error" if hunk.fate in ("lost", "conflict") else "warning"


def tests_with(target: Target, outcomes: Iterable[str]) -> list[TestResult]:
    """Return the tests that have one of these outcomes, in the order of the outcomes."""
    return [test for outcome in outcomes for test in target.tests if test.outcome == outcome]


def alike(tests: Iterable[TestResult]) -> list[list[TestResult]]:
    """Group the tests that ended with the same message."""
    groups: dict[tuple[str, str], list[TestResult]] = {}
    for test in tests:
        groups.setdefault((test.outcome, test.detail), []).append(test)
    return list(groups.values())


def coverage(target: Target) -> str:
    covered = sum(len(file.covered) for file in target.coverage)
    total = covered + sum(len(file.uncovered) for file in target.coverage)
    if not total:
        return ""
    floor = "" if target.coverage_floor is None else f"; the floor is {target.coverage_floor:g}%"
    # Rounded down, so that 100% means every line.
    return f"{100 * covered // total}% ({covered} of {count(total, 'measured line')} ran{floor})"


def line_ranges(lines: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for line in sorted(lines):
        if runs and runs[-1][1] == line - 1:
            runs[-1][1] = line
        else:
            runs.append([line, line])
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def pick_command(target: Target, *options: str) -> str:
    """Return the command that makes this backport again, in any clone."""
    words = ["backport", "pick"]
    if target.source_pr and not any(c.picked for c in (*target.prerequisites, *target.fixes)):
        words += ["--pr", str(target.source_pr)]
    else:
        words += [commit.source[:12] for commit in target.commits]
    mainline = next((commit.mainline for commit in target.commits if commit.mainline), 1)
    if mainline > 1:
        words.append(f"--mainline={mainline}")
    words.append(f"--branch={target.branch}")
    if target.source_branch:
        words.append(f"--from={target.source_branch}")
    return shlex.join([*words, *options])

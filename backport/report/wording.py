"""What every rendering says in the same words."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from backport.model import Build, Hunk, OpResult, TestOutcome
from backport.phrases import count
from backport.report.schema import Target
from backport.secrets import redact

Tone = Literal["good", "open", "bad", "neutral"]

# Escape sequences and direction overrides could make a report show something it does not say.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")
_SIDES = {
    "backport": "backport",
    "source": "source commit",
    "target": "target before the pick",
    "source-parent": "source before the pick",
}
_BUILD_RESULTS = {
    "built": "built",
    "no-extension": "no extension was built",
    "not-needed": "nothing to build",
    "failed": "failed",
}
_OP_RESULTS = {
    "passed": "passed",
    "failed": "failed",
    "compiled": "compiled, not run",
    "not-exercised": "not exercised",
    "unavailable": "not run",
}
TEST_OUTCOMES: dict[TestOutcome, str] = {
    "failed": "failed",
    "flaky": "flaky",
    "failed-before": "failed before the pick too",
    "passed": "passed",
    "no-op-called": "passed without calling an op",
    "skipped": "skipped",
}


def printable(text: str) -> str:
    """Text with no token, control character or byte that is not UTF-8."""
    valid = redact(text).encode(errors="replace").decode()
    return _CONTROL.sub("?", valid.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return re.sub(r"\s*\n\s*", " ", printable(text).strip())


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
        return "open", "Applies and passes the checks, but was not built or tested"
    headlines: dict[str, tuple[Tone, str]] = {
        "ready": ("good", "Ready to merge"),
        "needs-review": ("open", "Needs review before merging"),
        "already-present": ("neutral", "Already present; nothing to backport"),
        "conflict": ("bad", "Conflict; a person has to resolve it"),
        "failed": ("bad", "Could not finish" if target.error else "Failed; do not merge"),
    }
    return headlines[target.status]


def open_points(target: Target) -> list[str]:
    """Why the status is what it is, and what stopped the run, each said once."""
    points = [*target.reasons, *target.concerns, *filter(None, [target.error])]
    return list(dict.fromkeys(points))


def op_result(row: OpResult) -> tuple[Tone, str]:
    if row.result == "passed":
        return "good", "passed"
    if row.result == "failed":
        return ("open", "differs, as before the pick") if row.drift else ("bad", "failed")
    return "open" if row.required else "neutral", _OP_RESULTS[row.result]


def commands(target: Target) -> list[tuple[str, str]]:
    """Each command once, after what it is for."""
    found = {}
    for row in target.ops:
        if row.command and row.result == "failed":
            found[row.command] = f"To reproduce it on {row.device}"
        elif row.command and row.result != "passed" and target.status != "failed":
            folder = shlex.quote(f"on-{row.device}")
            script = f"{row.command} --report-dir {folder}\nbackport publish {folder}"
            found[script] = f"To add a result from a machine with {row.device}"
    return [(purpose, script) for script, purpose in found.items()]


def build_result(build: Build) -> tuple[Tone, str, str]:
    """How it went, what was built, and the result."""
    tones: dict[str, Tone] = {"built": "good", "failed": "bad", "no-extension": "open"}
    took = f" in {build.seconds:.0f} s" if build.result == "built" and build.seconds >= 1 else ""
    return (
        tones.get(build.result, "neutral"),
        _SIDES[build.side],
        _BUILD_RESULTS[build.result] + took,
    )


def devices(rows: Iterable[OpResult]) -> list[str]:
    return sorted({row.device for row in rows}, key=lambda name: (name != "cpu", name))


def hunk_counts(target: Target) -> str:
    words = {
        "landed": "landed unchanged",
        "adapted": "adapted",
        "present": "already there",
        "dropped": "dropped",
        "conflict": "in conflict",
        "lost": "lost",
    }
    fates: Counter[str] = Counter(hunk.fate for hunk in target.hunks)
    return ", ".join(f"{fates[fate]} {word}" for fate, word in words.items() if fates[fate])


def notable_hunks(target: Target) -> list[Hunk]:
    """Those that did not land as they were, the ones that need a person first."""
    hunks = [hunk for hunk in target.hunks if hunk.fate != "landed" or hunk.review]
    return sorted(hunks, key=lambda hunk: (not needs_review(hunk), hunk.fate == "present"))


def needs_review(hunk: Hunk) -> bool:
    return hunk.review or hunk.fate in ("lost", "conflict")


def test_counts(target: Target) -> str:
    outcomes = Counter(test.outcome for test in target.tests)
    return ", ".join(f"{outcomes[o]} {words}" for o, words in TEST_OUTCOMES.items() if outcomes[o])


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
    """The command that makes this backport again, in any clone."""
    words = ["backport", "pick"]
    if target.source_pr and not any(c.picked for c in (*target.prerequisites, *target.fixes)):
        words += ["--pr", str(target.source_pr)]
    else:
        words += [commit.source[:12] for commit in target.commits]
    if mainline := next((commit.mainline for commit in target.commits if commit.mainline), None):
        words += [f"--mainline={mainline}"] if mainline > 1 else []
    words.append(f"--branch={target.branch}")
    if target.source_branch:
        words.append(f"--from={target.source_branch}")
    return shlex.join([*words, *options])

"""The report for a person at a terminal. Lines are never wrapped, so commands can be pasted."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence

from backport.model import Conflict, Hunk, OpResult
from backport.phrases import place, short
from backport.report import wording
from backport.report.schema import Report, Target
from backport.report.wording import Tone, one_line, printable

_STYLES: dict[Tone, str] = {"good": "green", "open": "yellow", "bad": "red", "neutral": "dim"}
# Written by hand, because importing rich would slow every dry run.
_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_STYLE_CODE = re.compile(r"\x1b\[[\d;]+m")
_MOST_ROWS = 15


def as_text(report: Report, colour: bool = False) -> str:
    page = "\n\n".join("\n".join(_target(target)) for target in report.targets)
    return page if colour else _STYLE_CODE.sub("", page)


def _styled(text: str, style: str) -> str:
    codes = ";".join(_CODES[word] for word in style.split())
    return f"\x1b[{codes}m{text}\x1b[0m" if text else ""


def _target(target: Target) -> Iterator[str]:
    tone, words = wording.headline(target)
    yield _line(0, (one_line(target.branch), "bold"), ": ", (words, f"bold {_STYLES[tone]}"))
    for point in wording.open_points(target):
        yield _line(1, "- ", _continued(point, 2))
    counts = wording.hunk_counts(target)
    yield from _section("Commits", "", _commits(target))
    yield from _section("Hunks", counts, _hunks(target))
    yield from _section("Findings", "", _findings(target))
    yield from _related(target)
    yield from _section("Builds", "", _builds(target))
    yield from _section("Tests", wording.test_counts(target), _tests(target))
    yield from _section("Parity", "", list(_ops(target)), most=None)
    yield from _section("Patch coverage", wording.coverage(target), _uncovered(target))
    yield from _section("Notes", "", [_line(1, _continued(note, 1)) for note in target.notes])
    if target.conflict:
        yield ""
        yield from _conflict(target, target.conflict)
    yield ""
    yield from _footer(target)


def _line(depth: int, *parts: str | tuple[str, str]) -> str:
    """A part is plain text, or text and its style."""
    return "  " * depth + "".join(p if isinstance(p, str) else _styled(*p) for p in parts)


def _continued(text: str, depth: int) -> str:
    return printable(text).strip().replace("\n", "\n" + "  " * depth)


def _section(
    title: str, summary: str, rows: Sequence[str], most: int | None = _MOST_ROWS
) -> Iterator[str]:
    if summary or rows:
        yield ""
        yield _line(0, (title, "bold"), f": {summary}" if summary else "")
        yield from rows[:most]
        if most and len(rows) > most:
            yield _line(1, (f"and {len(rows) - most} more; --json lists them all", "dim"))


def _commits(target: Target) -> list[str]:
    width = max((len(commit.outcome) for commit in target.commits), default=0)
    return [
        _line(
            1,
            (short(commit.source), "cyan"),
            f"  {commit.outcome:{width}}  {one_line(commit.subject)}",
            (f" ({one_line(commit.note)})" if commit.note else "", "dim"),
        )
        for commit in target.commits
    ]


def _hunks(target: Target) -> list[str]:
    alike: dict[object, list[Hunk]] = {}
    for hunk in wording.notable_hunks(target):
        if hunk.fate not in ("present", "conflict") or hunk.review:
            key = id(hunk) if wording.needs_review(hunk) else (hunk.fate, hunk.rule, hunk.reason)
            alike.setdefault(key, []).append(hunk)
    return [
        _line(
            1,
            (f"{hunk.fate:8}", "yellow" if wording.needs_review(hunk) else "dim"),
            f" {one_line(place(hunk.path, hunk.line))}",
            f": {one_line(hunk.reason or '')}",
            (f" [{one_line(hunk.rule)}]" if hunk.rule else "", "dim"),
            _likewise(others),
        )
        for hunk, *others in alike.values()
    ] + [
        _line(
            1,
            ("extra   ", "yellow"),
            f" {one_line(place(extra.path, extra.line))}: no source commit makes this change",
        )
        for extra in target.extra_changes
    ]


def _likewise(hunks: Sequence[Hunk]) -> str:
    paths = list(dict.fromkeys(one_line(hunk.path) for hunk in hunks))
    named = ", ".join(paths[:_MOST_ROWS]) + (" and others" if paths[_MOST_ROWS:] else "")
    return f"\n{'':11}and {len(hunks)} more, in {named}" if hunks else ""


def _findings(target: Target) -> list[str]:
    return [
        _line(
            1,
            (f"{finding.severity:7}", "red" if finding.severity == "error" else "yellow"),
            f" {one_line(place(finding.path, finding.line))}: {_continued(finding.message, 5)}",
            (f" [{one_line(finding.kind)}]", "dim"),
        )
        for finding in sorted(target.findings, key=lambda finding: finding.severity)
    ]


def _related(target: Target) -> Iterator[str]:
    for title, commits, option in (
        ("Prerequisites", target.prerequisites, "--with-prerequisites"),
        ("Later fixes", target.fixes, "--with-fixes"),
    ):
        rows = [
            _line(
                1,
                (short(commit.sha), "cyan"),
                ("  picked", "green") if commit.picked else ("  not picked", "yellow"),
                f"  {one_line(commit.subject)}\n      {one_line(commit.reason)}",
            )
            for commit in commits
        ]
        left = any(not commit.picked and not commit.reverts for commit in commits)
        yield from _section(title, f"{option} adds them" if left else "", rows)


def _builds(target: Target) -> list[str]:
    rows = []
    for build in target.builds:
        tone, side, result = wording.build_result(build)
        row = _line(1, f"{side} {short(build.commit)}: ", (result, _STYLES[tone]))
        if build.detail and tone != "good":
            row += f"\n    {_continued(build.detail, 2)}"
        if build.log and tone in ("bad", "open"):
            row += f"\n    Log: {one_line(build.log)}"
        rows.append(row)
    return rows


def _tests(target: Target) -> list[str]:
    return [
        _line(
            1,
            (wording.TEST_OUTCOMES[outcome], "red" if outcome == "failed" else "yellow"),
            f": {one_line(test.id)}",
            f"\n    {_continued(test.detail, 2)}" if test.detail else "",
        )
        for outcome in ("failed", "flaky", "failed-before")
        for test in target.tests
        if test.outcome == outcome
    ]


def _ops(target: Target) -> Iterator[str]:
    order = wording.devices(target.ops)
    rows = sorted(target.ops, key=lambda row: (row.op, order.index(row.device)))
    op_width = max((len(row.op) for row in rows), default=0)
    device_width = max(map(len, order), default=0)
    results = [_op_result(row) for row in rows]
    result_width = max((len(words) for words, _ in results), default=0)
    for row, result in zip(rows, results, strict=True):
        name = f"{one_line(row.op):{op_width}}  {one_line(row.device):{device_width}}  "
        gap = " " * (result_width - len(result[0]) + 2)
        yield _line(1, name, result, f"{gap}{_continued(row.detail, 3)}" if row.detail else "")
    for purpose, script in wording.commands(target):
        yield _line(1, f"{one_line(purpose)}:")
        yield from map(_command, script.split("\n"))


def _op_result(row: OpResult) -> tuple[str, str]:
    tone, words = wording.op_result(row)
    is_owed = row.required and row.result not in ("passed", "failed")
    return words + " (required)" * is_owed, _STYLES[tone]


def _uncovered(target: Target) -> list[str]:
    return [
        _line(1, f"not run: {one_line(file.path)}:{wording.line_ranges(file.uncovered)}")
        for file in target.coverage
        if file.uncovered
    ]


def _conflict(target: Target, conflict: Conflict) -> Iterator[str]:
    yield _styled(f"{short(conflict.source)} conflicts in:", "bold")
    for file in conflict.files:
        yield _line(1, (one_line(file.path), "red"), f": {one_line(file.reason)}")
        for commit in file.target_commits:
            yield _line(2, f"on {one_line(target.branch)}: {one_line(commit)}")
        for commit in file.source_commits:
            yield _line(2, f"not picked: {one_line(commit)}")
    yield ""
    if conflict.worktree:
        yield "The pick is paused in a worktree of its own. Edit those files there:"
        yield _command(f"cd {shlex.quote(conflict.worktree)}")
        yield "Then go on:"
        yield _command("backport pick --continue")
        yield "Or give it up:"
        yield _command("backport pick --abort")
    else:
        yield "To resolve it by hand:"
        yield _command(wording.pick_command(target, *conflict.options))
    if conflict.rules_that_would_help:
        rules = one_line(", ".join(conflict.rules_that_would_help))
        when = "After --abort, further" if conflict.worktree else "Further"
        yield f"{when} rules can help ({rules}); their result needs review:"
        trial = [] if conflict.worktree else ["--dry-run"]
        yield _command(wording.pick_command(target, "--resolve=all", *conflict.options, *trial))


def _command(command: str) -> str:
    return _line(2, (printable(command), "bold cyan"))


def _footer(target: Target) -> Iterator[str]:
    yield _styled(f"Stages run: {', '.join(target.stages) or 'none'}", "dim")
    for evidence in target.evidence:
        where = one_line(", ".join(evidence.devices)) or "no device"
        cached = ", from an earlier run" if evidence.cached else ""
        yield _styled(f"Evidence: tree {short(evidence.tree)} on {where}{cached}", "dim")
    if target.status == "failed":
        for folder in dict.fromkeys(os.path.dirname(log) for log in target.logs):
            yield _styled(f"Logs: {one_line(folder)}", "dim")
    if target.head and target.head_branch:
        pushed = "" if target.pull_request or target.error else " (not published)"
        yield f"Branch: {one_line(target.head_branch)} at {short(target.head)}{pushed}"
    if target.pull_request:
        yield _line(0, "Pull request: ", (one_line(target.pull_request), "bold"))

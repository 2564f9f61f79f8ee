"""The report as a pull request's body: the verdict first, and detail folded away."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from backport.model import Hunk, OpResult
from backport.phrases import count, place, short, some
from backport.report import wording
from backport.report.escape import code, fence, folded, prose, table, text
from backport.report.schema import Report, Target
from backport.report.wording import Tone, first_lines, short_name

ICONS: dict[Tone, str] = {"good": "✅", "open": "⚠️", "bad": "❌", "neutral": "➖"}  # noqa: RUF001
CUT = "✂️ **Detail was cut to fit.** `--report-dir` keeps the whole report."
DIFF_LINES = 30
_OPEN_ROWS = 5
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class _Detail:
    items: int
    lines: int
    characters: int


_WHOLE = _Detail(10**9, 10**9, 10**9)
# Long diffs go before any row does. The first level leaves out no row, and marks each short diff.
_LEVELS = (
    _Detail(10**9, DIFF_LINES, 10**9),
    _Detail(400, 20, 3000),
    _Detail(150, 12, 1000),
    _Detail(50, 8, 600),
    _Detail(20, 6, 400),
    _Detail(5, 3, 200),
)


def render(report: Report, limit: int | None = None) -> str:
    share = limit and limit // max(1, len(report.targets)) - 10
    return "\n---\n\n".join(render_target(target, share) for target in report.targets)


def render_target(target: Target, limit: int | None = None) -> str:
    """At most `limit` bytes. The verdict is always kept, and a cut is marked."""
    for level, detail in enumerate(_LEVELS if limit is not None else [_WHOLE]):
        blocks = [*_Page(target, detail).blocks(), *([CUT] if level else [])]
        page = "\n\n".join(blocks) + "\n"
        if limit is None or len(page.encode()) <= limit:
            return page
    return f"{blocks[0]}\n\n{CUT}\n"


def conflict_help(target: Target) -> str:
    """How to take over a conflict in one's own clone."""
    blocks = [
        "To resolve it, run this in your clone. It pauses, and prints where to edit the files.",
        fence(wording.pick_command(target), "sh"),
        "Then finish. This builds, tests and opens the pull request.",
        fence("backport pick --continue", "sh"),
    ]
    if target.conflict and target.conflict.rules_that_would_help:
        rules = ", ".join(map(code, target.conflict.rules_that_would_help))
        blocks += [
            f"Or begin with further rules ({rules}), whose result needs review.",
            fence(wording.pick_command(target, "--resolve=all"), "sh"),
        ]
    return "\n\n".join(blocks)


class _Page:
    def __init__(self, target: Target, detail: _Detail) -> None:
        self.target = target
        self.detail = detail

    def blocks(self) -> Iterator[str]:
        for section in (
            self.verdict,
            self.conflict,
            self.commits,
            self.parity,
            self.hunks,
            self.findings,
            self.related,
            self.tests,
            self.evidence,
        ):
            yield from filter(None, section())

    def kept(self, items: Sequence[_Item]) -> Sequence[_Item]:
        return items[: self.detail.items]

    def left_out(self, items: Sequence[object]) -> str:
        more = len(items) - self.detail.items
        return f"\n\n… and {more} more." if more > 0 else ""

    def clip(self, value: str) -> str:
        kept = first_lines(value, self.detail.lines)
        return (
            kept if len(kept) <= self.detail.characters else kept[: self.detail.characters] + " …"
        )

    def bullets(self, items: Sequence[str]) -> str:
        rows = ("- " + item.replace("\n", "\n  ") for item in self.kept(items))
        return "\n".join(rows) + self.left_out(items)

    def message(self, value: str) -> str:
        """A sentence; further lines, such as a compiler's, keep their layout."""
        first, _, rest = self.clip(value.strip()).partition("\n")
        return prose(first) + (f"\n{fence(rest)}" if rest else "")

    def verdict(self) -> Iterator[str]:
        target = self.target
        tone, words = wording.headline(target)
        yield f"## {ICONS[tone]} {words}"
        origin = f" from {code(short_name(target.source_branch))}" if target.source_branch else ""
        origin += f" (#{target.source_pr})" if target.source_pr else ""
        summary = f"Backport of {count(len(target.commits), 'commit')}{origin}"
        summary += f" to {code(short_name(target.branch))}."
        if counts := wording.hunk_counts(target):
            summary += f" Hunks: {counts}."
        yield f"{summary} {self.what_ran()}".strip()
        points = [self.message(point) for point in (*wording.open_points(target), *self.heeds())]
        if points and tone != "neutral":
            yield "**Worth knowing**" if tone == "good" else "**What needs eyes**"
        yield self.bullets(points[: 2 * _OPEN_ROWS])
        if rest := points[2 * _OPEN_ROWS :]:
            yield folded(f"{len(rest)} more", self.bullets(rest))

    def heeds(self) -> Iterator[str]:
        """What does not decide the status, but a reviewer must not have to scroll for."""
        target = self.target
        if target.status == "needs-review" and not wording.was_tested(target):
            yield "No test was run." if target.builds else "It was not built or tested."
        if fixes := [fix for fix in target.fixes if not (fix.picked or fix.docs_only)]:
            yield f"It lacks {count(len(fixes), 'later commit')} that fixed this code."
        if needed := [commit for commit in target.prerequisites if not commit.picked]:
            yield f"It lacks {count(len(needed), 'earlier commit')} that it may need."
        if warnings := [finding for finding in target.findings if finding.severity == "warning"]:
            yield f"The checks gave {count(len(warnings), 'warning')}."

    def what_ran(self) -> str:
        target = self.target
        if not wording.was_tested(target):
            return ""
        by_device = {
            text(device): {row.result for row in target.ops if row.device == device}
            for device in wording.devices(target.ops)
        }
        passed = [name for name, results in by_device.items() if results == {"passed"}]
        idle = [name for name, results in by_device.items() if not results & {"passed", "failed"}]
        sentences = [f"Parity passed on {', '.join(passed)}."] if passed else []
        if idle:
            needed = any(row.required and text(row.device) in idle for row in target.ops)
            why = "" if needed else ", whose own code this does not change"
            sentences.append(f"No op was compared on {' or '.join(idle)}{why}.")
        return " ".join(sentences) if by_device else "No op was compared."

    def conflict(self) -> Iterator[str]:
        if not (conflict := self.target.conflict):
            return
        yield f"### Conflict in {code(short(conflict.source))}"
        yield self.bullets(
            [
                f"{code(file.path)}: {prose(self.clip(file.reason))}"
                + "".join(f"\n- on the target: {text(c)}" for c in self.kept(file.target_commits))
                + "".join(f"\n- not picked: {text(c)}" for c in self.kept(file.source_commits))
                for file in conflict.files
            ]
        )
        yield conflict_help(self.target)

    def commits(self) -> Iterator[str]:
        rows = [
            f"{_commit(commit.source)} {text(self.clip(commit.subject))}"
            + ("" if commit.outcome == "picked" else f" — **{commit.outcome.replace('-', ' ')}**")
            + (f" ({prose(self.clip(commit.note))})" if commit.note else "")
            for commit in self.target.commits
        ]
        if len(rows) > _OPEN_ROWS:
            yield folded(f"<b>{count(len(rows), 'commit')}</b>", self.bullets(rows))
        elif rows:
            yield "**Commits**"
            yield self.bullets(rows)

    def builds(self) -> Iterator[str]:
        results = [wording.build_result(build) for build in self.target.builds]
        if results:
            shown = [f"{ICONS[tone]} {side}: {result}" for tone, side, result in results]
            yield "**Builds:** " + " · ".join(self.kept(list(dict.fromkeys(shown))))
        yield self.bullets(
            [
                f"{side.capitalize()}: {self.message(build.detail)}"
                for build, (tone, side, _) in zip(self.target.builds, results, strict=True)
                if build.detail and tone in ("bad", "open")
            ]
        )

    def parity(self) -> Iterator[str]:
        yield from self.builds()
        if not (rows := self.target.ops):
            return
        tones = {id(row): wording.op_result(row)[0] for row in rows}
        urgency = ["bad", "open", "good", "neutral"]
        rows = sorted(rows, key=lambda row: (urgency.index(tones[id(row)]), row.op))
        ops = list(dict.fromkeys(row.op for row in rows))
        devices = self.kept(wording.devices(rows))
        cells = {(row.op, row.device): _cell(row) for row in reversed(rows)}
        yield "### Parity with the source commit"
        yield table(
            ["Op", *map(text, devices)],
            [[code(op), *(cells.get((op, d), "") for d in devices)] for op in self.kept(ops)],
        ) + self.left_out(ops)
        urgent = [row for row in rows if tones[id(row)] in ("bad", "open")]
        yield self.bullets([self.op(row) for row in urgent])
        for purpose, commands in self.kept(wording.commands(self.target)):
            if len(commands) <= self.detail.characters:
                yield f"{text(purpose)}:\n{fence(commands, 'sh')}"
        if rest := [
            self.op(row) for row in rows if tones[id(row)] in ("good", "neutral") and row.detail
        ]:
            yield folded("Detail for each op and device", self.bullets(rest))

    def op(self, row: OpResult) -> str:
        detail = self.message(row.detail or wording.op_result(row)[1])
        return f"{code(row.op)} on {text(row.device)}: {detail}"

    def hunks(self) -> Iterator[str]:
        notable = wording.notable_hunks(self.target)
        urgent = [hunk for hunk in notable if wording.needs_review(hunk)]
        settled = [h for h in notable if not wording.needs_review(h) and h.fate != "present"]
        present = [h for h in notable if not wording.needs_review(h) and h.fate == "present"]
        extras = self.target.extra_changes
        if notable or extras:
            yield "### Differences from the original"
        for hunk in self.kept(urgent):
            yield self.hunk(hunk, fold=len(urgent) > _OPEN_ROWS)
        yield self.left_out(urgent).strip()
        for extra in self.kept(extras):
            where = code(place(extra.path, extra.line))
            yield f"{ICONS['open']} **Extra** {where}: no source commit makes this change."
            yield self.diff(self.clip(extra.diff), fold=len(extras) > _OPEN_ROWS)
        yield self.left_out(extras).strip()
        if paths := [code(hunk.path) for hunk in settled if hunk.fate == "dropped"]:
            yield f"Changes were dropped from {some(paths, _OPEN_ROWS)}."
        for fate in ("adapted", "dropped"):
            if hunks := [hunk for hunk in settled if hunk.fate == fate]:
                shown = "\n\n".join(self.hunk(hunk, fold=False) for hunk in self.kept(hunks))
                title = f"{count(len(hunks), f'{fate} hunk')}, with no review needed"
                yield folded(title, shown + self.left_out(hunks))
        if present:
            rows = [
                f"{code(place(hunk.path, hunk.line))}: {prose(self.clip(hunk.reason or ''))}"
                for hunk in present
            ]
            yield folded(f"{count(len(rows), 'hunk')} already on the target", self.bullets(rows))

    def hunk(self, hunk: Hunk, fold: bool) -> str:
        icon = ICONS["bad" if hunk.fate in ("lost", "conflict") else "open"]
        title = f"{icon} " if wording.needs_review(hunk) else ""
        title += f"**{hunk.fate.capitalize()}** {code(place(hunk.path, hunk.line))}"
        title += f" of {_commit(hunk.source)}" if len(self.target.commits) > 1 else ""
        title += f": {prose(self.clip(hunk.reason))}" if hunk.reason else ""
        title += f" (rule {code(hunk.rule)})" if hunk.rule else ""
        if hunk.original and hunk.result == hunk.original:
            same = fence(self.clip(hunk.original), "diff")
            return f"{title}\n\n{folded('The lines are those of the original', same)}"
        sides = [f"@@ the original @@\n{self.clip(hunk.original)}"] if hunk.original else []
        sides += [f"@@ this backport @@\n{self.clip(hunk.result)}"] if hunk.result else []
        return "\n\n".join(filter(None, [title, self.diff("\n".join(sides), fold)]))

    def diff(self, lines: str, fold: bool) -> str:
        if not lines:
            return ""
        block = fence(lines, "diff")
        return folded("The diff", block) if fold or lines.count("\n") > 15 else block

    def findings(self) -> Iterator[str]:
        if findings := sorted(self.target.findings, key=lambda finding: finding.severity):
            yield "### Findings"
            yield self.bullets(
                [
                    f"{ICONS['bad' if finding.severity == 'error' else 'open']} "
                    f"{code(place(finding.path, finding.line))} ({text(finding.kind)}): "
                    f"{self.message(finding.message)}"
                    for finding in findings
                ]
            )

    def related(self) -> Iterator[str]:
        for title, commits in (
            ("Prerequisites", self.target.prerequisites),
            ("Later fixes", self.target.fixes),
        ):
            rows = {
                picked: [
                    f"{_commit(commit.sha)} {text(self.clip(commit.subject))}"
                    + (" — **reverts this change**" if commit.reverts else "")
                    + (" (documentation only)" if commit.docs_only else "")
                    + f"  \n{prose(self.clip(commit.reason))}"
                    for commit in commits
                    if commit.picked == picked
                ]
                for picked in (False, True)
            }
            if rows[False]:
                yield f"### {title} that are not in this backport"
                yield self.bullets(rows[False])
            if rows[True]:
                yield folded(f"{title} that were added", self.bullets(rows[True]))

    def tests(self) -> Iterator[str]:
        target = self.target
        if not target.tests and not wording.was_tested(target):
            return
        yield "### Tests"
        coverage = wording.coverage(target) or "not measured for these lines"
        yield f"{wording.test_counts(target) or 'No test ran'}. **Patch coverage:** {coverage}."
        rows = {
            outcome: [
                f"{code(self.clip(test.id))} **{words}**"
                + (f": {self.message(test.detail)}" if test.detail else "")
                for test in target.tests
                if test.outcome == outcome
            ]
            for outcome, words in wording.TEST_OUTCOMES.items()
        }
        yield self.bullets(rows["failed"] + rows["flaky"] + rows["failed-before"])
        if idle := rows["no-op-called"] + rows["skipped"]:
            yield folded(f"{count(len(idle), 'test')} that proved nothing", self.bullets(idle))
        if uncovered := [
            f"{code(file.path)}: {self.clip(wording.line_ranges(file.uncovered))}"
            for file in target.coverage
            if file.uncovered
        ]:
            yield folded("Changed lines that no test ran", self.bullets(uncovered))

    def evidence(self) -> Iterator[str]:
        target = self.target
        yield "### Evidence"
        tree = f"This report is for tree {code(target.tree)} only. " if target.tree else ""
        yield f"{tree}Stages run: {', '.join(target.stages) or 'none'}."
        if runs := [
            f"**{text(', '.join(run.devices)) or 'no device'}**"
            + (" (from an earlier run on this tree)" if run.cached else "")
            + (f" (stale: for tree {code(run.tree)})" if run.tree != target.tree else "")
            + ": "
            + text(self.clip(", ".join(f"{key} {value}" for key, value in run.environment.items())))
            for run in target.evidence
        ]:
            yield self.bullets(runs)
        if notes := [self.message(note) for note in target.notes]:
            yield folded(count(len(notes), "note"), self.bullets(notes))


def _commit(sha: str) -> str:
    """A forge turns a bare commit id into a link."""
    return text(short(sha))


def _cell(row: OpResult) -> str:
    tone, words = wording.op_result(row)
    if row.result == "passed" and row.calls:
        words += f" ({count(row.calls, 'call')})"
    elif row.required and row.result not in ("passed", "failed"):
        words += " (required)"
    return f"{ICONS[tone]} {words}"

"""The report as a pull request's body: the verdict first, and detail folded away."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from msgspec import Struct

from backport.model import Difference, Hunk, OpResult, RelatedCommit
from backport.phrases import count, place, short, some
from backport.report import wording
from backport.report.escape import code, fence, folded, prose, table, text
from backport.report.schema import Report, Target
from backport.report.wording import first_lines, short_name
from backport.runs import unique

ICONS = {"good": "✅", "warning": "⚠️", "error": "❌", "neutral": "➖"}  # noqa: RUF001
CUT = "✂️ **Detail was cut to fit.** `--report-dir` keeps the whole report."
DIFF_LINES = 30
_OPEN_ROWS = 5
_ALL = 10**9
# The limits of `_Page`, from loose to tight. Long diffs are shortened before any row is left out.
_LIMITS = (
    (_ALL, DIFF_LINES, _ALL),
    (400, 20, 3000),
    (150, 12, 1000),
    (50, 8, 600),
    (20, 6, 400),
    (5, 3, 200),
)
_Item = TypeVar("_Item")


def render(report: Report, limit: int | None = None) -> str:
    share = limit and limit // max(1, len(report.targets)) - 10
    return "\n---\n\n".join(render_target(target, share) for target in report.targets)


def render_target(target: Target, limit: int | None = None) -> str:
    """Render at most `limit` bytes. The verdict is always kept, and a cut is marked."""
    for level, limits in enumerate(_LIMITS if limit is not None else [(_ALL, _ALL, _ALL)]):
        blocks = list(filter(None, _Page(target, *limits).blocks()))
        page = "\n\n".join([*blocks, CUT] if level else blocks) + "\n"
        if limit is None or len(page.encode()) <= limit:
            return page
    return f"{blocks[0]}\n\n{CUT}\n"


def conflict_help(target: Target) -> str:
    """Explain how to resolve the conflict in one's own clone."""
    blocks = [
        "To resolve it, run this in your clone. It pauses, and prints where to edit the files.",
        fence(wording.pick_command(target), "sh"),
        "Then finish. This builds, tests and opens the pull request.",
        fence("backport pick --continue", "sh"),
    ]
    if target.conflict and target.conflict.rules_that_would_help:
        rules = ", ".join(map(code, target.conflict.rules_that_would_help))
        blocks += [
            f"Or start with more rules ({rules}), whose result needs review.",
            fence(wording.pick_command(target, "--resolve=all"), "sh"),
        ]
    return "\n\n".join(blocks)


class _Page(Struct, frozen=True):
    target: Target
    most_items: int
    most_lines: int
    most_characters: int

    def blocks(self) -> Iterator[str]:
        """Yield the page's paragraphs, lists and tables. Some may be empty."""
        yield from self.verdict()
        yield from self.conflict()
        yield from self.commits()
        yield from self.differences()
        yield from self.builds()
        yield from self.parity()
        yield from self.hunks()
        yield from self.findings()
        yield from self.related("Prerequisites", self.target.prerequisites)
        yield from self.related("Later fixes", self.target.fixes)
        yield from self.tests()
        yield from self.evidence()

    def kept(self, items: Sequence[_Item]) -> Sequence[_Item]:
        return items[: self.most_items]

    def left_out(self, items: Sequence[object]) -> str:
        more = len(items) - self.most_items
        return f"\n\n… and {more} more." if more > 0 else ""

    def clip(self, value: str) -> str:
        kept = first_lines(value, self.most_lines)
        return kept if len(kept) <= self.most_characters else kept[: self.most_characters] + " …"

    def bullets(self, items: Sequence[str]) -> str:
        rows = ("- " + item.replace("\n", "\n  ") for item in self.kept(items))
        return "\n".join(rows) + self.left_out(items)

    def folded_list(self, summary: str, items: Sequence[str]) -> str:
        return folded(summary, self.bullets(items)) if items else ""

    def message(self, value: str) -> str:
        """Render the first line as text, and the rest, such as a compiler's output, as code."""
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
        points = list(map(self.message, [*wording.status_reasons(target), *self.remarks()]))
        if points and tone != "neutral":
            yield "**Worth knowing**" if tone == "good" else "**What to review**"
        shown, rest = points[: 2 * _OPEN_ROWS], points[2 * _OPEN_ROWS :]
        yield self.bullets(shown)
        yield self.folded_list(f"{len(rest)} more", rest)

    def remarks(self) -> Iterator[str]:
        """Yield the facts that do not decide the status, but belong at the top of the page."""
        target = self.target
        if target.status == "needs-review" and not wording.was_tested(target):
            yield "No test was run." if target.builds else "It was not built or tested."
        if fixes := [fix for fix in target.fixes if not (fix.picked or fix.docs_only)]:
            yield f"It does not include {count(len(fixes), 'later commit')} that fixed this code."
        if needed := [commit for commit in target.prerequisites if not commit.picked]:
            yield f"It does not include {count(len(needed), 'earlier commit')} that it may need."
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
        passed = [name for name, seen in by_device.items() if seen == {"passed"}]
        untested = [name for name, seen in by_device.items() if not seen & {"passed", "failed"}]
        sentences = [f"Parity passed on {', '.join(passed)}."] if passed else []
        if untested:
            needed = any(row.required and text(row.device) in untested for row in target.ops)
            why = "" if needed else ", whose own code this does not change"
            sentences.append(f"No op was compared on {' or '.join(untested)}{why}.")
        return " ".join(sentences) if by_device else "No op was compared."

    def conflict(self) -> Iterator[str]:
        if not (conflict := self.target.conflict):
            return
        yield f"### Conflict in {code(short(conflict.source))}"
        rows = []
        for file in conflict.files:
            lines = [f"{code(file.path)}: {prose(self.clip(file.reason))}"]
            lines += [f"- on the target: {text(c)}" for c in self.kept(file.target_commits)]
            lines += [f"- not picked: {text(c)}" for c in self.kept(file.source_commits)]
            rows.append("\n".join(lines))
        yield self.bullets(rows)
        yield conflict_help(self.target)

    def commits(self) -> Iterator[str]:
        rows = [
            f"{_commit(commit.source)} {text(self.clip(commit.subject))}"
            + ("" if commit.outcome == "picked" else f" — **{commit.outcome.replace('-', ' ')}**")
            + (f" ({prose(self.clip(commit.note))})" if commit.note else "")
            for commit in self.target.commits
        ]
        if len(rows) > _OPEN_ROWS:
            yield self.folded_list(f"<b>{count(len(rows), 'commit')}</b>", rows)
        elif rows:
            yield "**Commits**"
            yield self.bullets(rows)

    def differences(self) -> Iterator[str]:
        differences = self.target.differences
        if differences:
            yield "### Code that differs from the source"
            yield "In each diff, `-` is this backport and `+` is the source."
        for each in self.kept(differences[:_OPEN_ROWS]):
            yield self.difference(each)
        if rest := differences[_OPEN_ROWS:]:
            shown = "\n\n".join(map(self.difference, self.kept(rest)))
            yield folded(f"{len(rest)} more", shown + self.left_out(rest))
        if rows := [prose(self.clip(words)) for _, words in wording.device_code(self.target)]:
            yield "**Code of the touched ops**"
            yield self.bullets(rows)

    def difference(self, each: Difference) -> str:
        where = code(place(each.path, each.line))
        title = f"{ICONS['warning']} **{code(self.clip(each.name))}** in {where}"
        causes = wording.causes(self.target, each)
        blocks = (
            f"{title}: {prose(self.clip(wording.use_chain(each)))}",
            self.bullets([f"{_commit(sha)} {text(self.clip(where))}" for sha, where in causes]),
            self.diff(self.clip(each.diff), fold=False),
        )
        return "\n\n".join(filter(None, blocks))

    def builds(self) -> Iterator[str]:
        results, problems = [], []
        for build in self.target.builds:
            tone, side, words = wording.build_result(build)
            results.append(f"{ICONS[tone]} {side}: {words}")
            if build.detail and tone in ("error", "warning"):
                problems.append(f"{side.capitalize()}: {self.message(build.detail)}")
        if results:
            yield "**Builds:** " + " · ".join(self.kept(unique(results)))
        yield self.bullets(problems)

    def parity(self) -> Iterator[str]:
        if not self.target.ops:
            return
        worst_first = ["error", "warning", "good", "neutral"]
        rows = sorted(self.target.ops, key=lambda row: (worst_first.index(_tone(row)), row.op))
        ops = unique(row.op for row in rows)
        devices = self.kept(wording.devices(rows))
        cells = {(row.op, row.device): _cell(row) for row in reversed(rows)}
        lines = [[code(op), *(cells.get((op, d), "") for d in devices)] for op in self.kept(ops)]
        yield "### Parity with the source commit"
        yield table(["Op", *map(text, devices)], lines) + self.left_out(ops)
        yield self.bullets([self.op(row) for row in rows if _tone(row) in ("error", "warning")])
        for purpose, commands in self.kept(wording.suggested_commands(self.target)):
            if len(commands) <= self.most_characters:
                yield f"{text(purpose)}:\n{fence(commands, 'sh')}"
        rest = [self.op(row) for row in rows if _tone(row) in ("good", "neutral") and row.detail]
        yield self.folded_list("Detail for each op and device", rest)

    def op(self, row: OpResult) -> str:
        detail = self.message(row.detail or wording.op_result(row)[1])
        return f"{code(row.op)} on {text(row.device)}: {detail}"

    def hunks(self) -> Iterator[str]:
        notable = wording.notable_hunks(self.target)
        to_review = [hunk for hunk in notable if wording.needs_review(hunk)]
        others = [hunk for hunk in notable if not wording.needs_review(hunk)]
        extras = self.target.extra_changes
        if notable or extras:
            yield "### Differences from the original"
        for hunk in self.kept(to_review):
            yield self.hunk(hunk, fold=len(to_review) > _OPEN_ROWS)
        yield self.left_out(to_review).strip()
        for extra in self.kept(extras):
            where = code(place(extra.path, extra.line))
            yield f"{ICONS['warning']} **Extra** {where}: no source commit makes this change."
            yield self.diff(self.clip(extra.diff), fold=len(extras) > _OPEN_ROWS)
        yield self.left_out(extras).strip()
        if paths := [code(hunk.path) for hunk in others if hunk.fate == "dropped"]:
            yield f"Changes were dropped from {some(paths, _OPEN_ROWS)}."
        for fate in ("adapted", "dropped"):
            if hunks := [hunk for hunk in others if hunk.fate == fate]:
                shown = "\n\n".join(self.hunk(hunk, fold=False) for hunk in self.kept(hunks))
                title = f"{count(len(hunks), f'{fate} hunk')}, with no review needed"
                yield folded(title, shown + self.left_out(hunks))
        present = [
            f"{code(place(hunk.path, hunk.line))}: {prose(self.clip(hunk.reason or ''))}"
            for hunk in others
            if hunk.fate == "present"
        ]
        yield self.folded_list(f"{count(len(present), 'hunk')} already on the target", present)

    def hunk(self, hunk: Hunk, fold: bool) -> str:
        title = f"{ICONS[wording.hunk_severity(hunk)]} " if wording.needs_review(hunk) else ""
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
        rows = [
            f"{ICONS[finding.severity]} {code(place(finding.path, finding.line))} "
            f"({text(finding.kind)}): {self.message(finding.message)}"
            for finding in sorted(self.target.findings, key=lambda finding: finding.severity)
        ]
        if rows:
            yield "### Findings"
            yield self.bullets(rows)

    def related(self, title: str, commits: list[RelatedCommit]) -> Iterator[str]:
        if missing := [self.related_commit(commit) for commit in commits if not commit.picked]:
            yield f"### {title} that are not in this backport"
            yield self.bullets(missing)
        added = [self.related_commit(commit) for commit in commits if commit.picked]
        yield self.folded_list(f"{title} that were added", added)

    def related_commit(self, commit: RelatedCommit) -> str:
        title = f"{_commit(commit.sha)} {text(self.clip(commit.subject))}"
        title += " — **reverts this change**" if commit.reverts else ""
        title += " (documentation only)" if commit.docs_only else ""
        return f"{title}  \n{prose(self.clip(commit.reason))}"

    def tests(self) -> Iterator[str]:
        target = self.target
        if not target.tests and not wording.was_tested(target):
            return
        yield "### Tests"
        coverage = wording.coverage(target) or "not measured for these lines"
        yield f"{wording.test_counts(target) or 'No test ran'}. **Patch coverage:** {coverage}."
        yield self.bullets(self.test_rows(wording.FAILING_OUTCOMES))
        rest = self.test_rows(("no-op-called", "skipped"))
        yield self.folded_list(f"{count(len(rest), 'test')} that gave no evidence", rest)
        uncovered = [
            f"{code(file.path)}: {self.clip(wording.line_ranges(file.uncovered))}"
            for file in target.coverage
            if file.uncovered
        ]
        yield self.folded_list("Changed lines that no test ran", uncovered)

    def test_rows(self, outcomes: Sequence[str]) -> list[str]:
        return [
            f"{code(self.clip(test.id))} **{wording.TEST_OUTCOMES[test.outcome]}**"
            + (f": {self.message(test.detail)}" if test.detail else "")
            for test in wording.tests_with(self.target, outcomes)
        ]

    def evidence(self) -> Iterator[str]:
        target = self.target
        yield "### Evidence"
        tree = f"This report is for tree {code(target.tree)} only. " if target.tree else ""
        yield f"{tree}Stages run: {', '.join(target.stages) or 'none'}."
        runs = [
            f"**{text(', '.join(run.devices)) or 'no device'}**"
            + (" (from an earlier run on this tree)" if run.cached else "")
            + (f" (stale: for tree {code(run.tree)})" if run.tree != target.tree else "")
            + ": "
            + text(self.clip(", ".join(f"{key} {value}" for key, value in run.environment.items())))
            for run in target.evidence
        ]
        yield self.bullets(runs)
        notes = [self.message(note) for note in target.notes]
        yield self.folded_list(count(len(notes), "note"), notes)


def _commit(sha: str) -> str:
    """Render a commit id as plain text, which a forge turns into a link."""
    return text(short(sha))


def _tone(row: OpResult) -> str:
    return wording.op_result(row)[0]


def _cell(row: OpResult) -> str:
    tone, words = wording.op_cell(row)
    if row.result == "passed" and row.calls:
        words += f" ({count(row.calls, 'call')})"
    return f"{ICONS[tone]} {text(words) if row.same_as else words}"

"""Every commit of the source since the fork: its state on the target, its ops and its devices."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from typing import get_args

from msgspec import Struct, structs

from backport.config.layout import LayoutConfig
from backport.errors import UsageError
from backport.git import Repo
from backport.git.diff import FileDiff
from backport.git.history import Logged, changes
from backport.memory import make_room
from backport.model import SCHEMA
from backport.phrases import short, some
from backport.plan import statements
from backport.plan.account import Account, account_of
from backport.plan.filters import authorships, is_fix
from backport.plan.judge import PresenceState
from backport.plan.links import Clue
from backport.plan.relevance import FixRanker, Priority, Relevance
from backport.progress import SILENT, Progress
from backport.source.devices import DEVICE_OF_WORD
from backport.source.impact.labels import Labeller
from backport.source.impact.reach import Touched
from backport.source.kinds import facts_of
from backport.source.names import key
from backport.source.ops.roles import Layout
from backport.stage_failure import stage_failure
from backport.store import Store

PARSED_BYTES = 20_000_000
"""How much code is parsed to find the definitions and device branches that commits change."""
CHOOSING_FACTOR = 5
"""Multiplies PARSED_BYTES when the ops or devices decide which commits are chosen."""
_NOT_CODE = ("test", "docs")


class SurveyRow(Struct):
    sha: str
    subject: str
    state: PresenceState
    evidence: str
    ops: list[str]
    devices: list[str]
    clue: Clue | None = None
    ports: tuple[str, ...] = ()
    """The target's commits that port it."""
    was_ported: bool = False
    """`pick --op` and `--device` leave it out."""
    files_removed: bool = False
    has_trace: bool = True
    author: str = ""
    date: str = ""
    """When it was committed to the source, in ISO 8601."""
    priority: Priority = "other"
    why: str = ""
    """Which backport it fixes."""
    not_applicable: str | None = None
    """Why the target does not need it."""
    declined: str | None = None
    """The reason that the team gave."""
    reverted_by: str | None = None
    """The target's commit by which a person took it out again."""
    merges: tuple[str, ...] = ()
    """For a merge that changed something while merging: the commits that it brought."""
    ruled_out: bool = False
    """It is not applicable whatever else is picked: it was undone, or its author says so."""
    fixes_absent: tuple[str, ...] = ()
    """The commits in its `Fixes:` lines, if the target never got any of them."""
    needs: tuple[str, ...] = ()
    """The prerequisites that its author declares, and that the target lacks."""

    @property
    def is_to_do(self) -> bool:
        return self.state != "present" and not (
            self.declined or self.not_applicable or self.reverted_by
        )


class Survey(Struct, kw_only=True):
    schema: int = SCHEMA
    commits: list[SurveyRow]
    """Oldest first."""
    notes: list[str] = []
    filtered_out: int = 0
    """How many more commits the source has, which the filters leave out."""


def survey(
    repo: Repo,
    source: str,
    target: str,
    config: LayoutConfig,
    ops: Sequence[str] = (),
    devices: Sequence[str] = (),
    progress: Progress = SILENT,
    *,
    only: Collection[str] | None = None,
    with_ops: bool = True,
    branch: str = "",
) -> Survey:
    """List the source's commits, or those of `only` that change one of `ops` on one of `devices`.

    Reading ops and devices takes most of the time. Without `with_ops`, only filters need it.
    """
    wanted_devices = {_find_device(config, name) for name in devices}
    account = account_of(repo, source, target)
    every = [c for c in account.history if not c.is_merge or c.sha in account.merges]
    if only is not None:
        only = {*only, *(sha for m, shas in account.merges.items() if m in only for sha in shas)}
    commits = [c for c in every if not c.is_merge and (only is None or c.sha in only)]
    by_commit: dict[str, Touched] = {}
    notes: list[str] = []
    layout = Layout(repo.tree(source), config)
    if ops or devices or (with_ops and layout.ops):
        shas = [commit.sha for commit in commits]
        by_commit, notes = label_commits(layout, shas, bool(ops or devices), progress)
    seen = {op for touched in by_commit.values() for op in touched.ops}
    wanted_ops = {_find_op(layout, name, seen) for name in ops}
    if wanted_ops:
        wanted_ops = wanted_ops.union(*map(Labeller(layout).parts_of, wanted_ops))
    if ops or devices:
        commits = [c for c in commits if _matches(by_commit[c.sha], wanted_ops, wanted_devices)]
    chosen = {commit.sha for commit in commits}
    chosen |= {merge for merge, shas in account.merges.items() if not chosen.isdisjoint(shas)}
    commits = [commit for commit in every if commit.sha in chosen]
    with progress.step(f"Looking for {len(commits)} commits on the target"):
        states = account.settle(commits)
        notes += account.notes()
        to_do = [
            c for c in commits if not (states[c.sha].was_ported or states[c.sha].files_removed)
        ]
        fixes = [commit for commit in to_do if is_fix(commit) and not commit.is_merge]
        ranks = FixRanker(account).rank(fixes) if fixes else {}
    people = authorships(repo, source, target)
    rows = []
    for commit in commits:
        found, touched = states[commit.sha], by_commit.get(commit.sha) or Touched()
        rank = Relevance(not_applicable=found.evidence if found.files_removed else None)
        fields = structs.asdict(found) | structs.asdict(ranks.get(commit.sha, rank))
        if why := fields.pop("not_needed"):
            fields.update(not_applicable=why, ruled_out=True, priority="other", why="")
        elif not found.was_ported:
            fields |= _what_its_author_says(account, commit, branch)
        fields.update(ops=sorted(touched.ops), devices=sorted(touched.devices))
        fields.update(author=people[commit.sha].name, date=people[commit.sha].committed.isoformat())
        fields.update(merges=tuple(account.merges.get(commit.sha, ())))
        rows.append(SurveyRow(commit.sha, commit.subject, **fields))
    return Survey(commits=rows, notes=notes, filtered_out=len(every) - len(rows))


def _what_its_author_says(account: Account, commit: Logged, branch: str) -> dict[str, object]:
    fields: dict[str, object] = {"needs": tuple(account.needs(commit))}
    unwanted = {"priority": "other", "why": ""}
    if line := statements.against(commit, branch):
        return {**unwanted, "not_applicable": f"its author says `{line}`", "ruled_out": True}
    if absent := account.fixes_only_absent(commit):
        why = f"it fixes {some(map(short, absent))}, which the target never got"
        fields |= {**unwanted, "not_applicable": why, "fixes_absent": tuple(absent)}
    return fields


def most_urgent_first(rows: Sequence[SurveyRow]) -> list[SurveyRow]:
    """Sort rows that are oldest first by priority, and then newest first."""
    return [row for rank in get_args(Priority) for row in reversed(rows) if row.priority == rank]


class _Labels(Struct):
    touched: Touched
    parsed_bytes: int


def label_commits(
    layout: Layout, shas: Sequence[str], is_choosing: bool, progress: Progress = SILENT
) -> tuple[dict[str, Touched], list[str]]:
    """Return each commit's ops and devices, and notes. Reads the last first, up to a limit."""
    most_bytes = PARSED_BYTES * (CHOOSING_FACTOR if is_choosing else 1)
    labeller = Labeller(layout)
    # Labels that only describe a commit are kept for as long as the source has the same ops.
    store = Store(_Labels, layout.config, layout.tree.id if is_choosing else sorted(layout.ops))
    known = {sha: labels for sha in shas if (labels := store.get(sha))}
    by_commit = {sha: labels.touched for sha, labels in known.items()}
    most_new_bytes = most_bytes - sum(labels.parsed_bytes for labels in known.values())
    unparsed = 0
    with progress.step("Reading ops and devices") as update:
        for sha, files in _changes_to_code(layout, [s for s in reversed(shas) if s not in known]):
            make_room()
            before = labeller.parsed_bytes
            with stage_failure(also=()):  # One commit that cannot be read must not hide the others.
                if before < most_new_bytes:
                    by_commit[sha] = labeller.label(sha, files)
                    store.put(_Labels(by_commit[sha], labeller.parsed_bytes - before), sha)
            if sha not in by_commit:
                unparsed += 1
                by_commit[sha] = labeller.guess(files)
            update(f"{len(by_commit)} of {len(shas)} commits")
    note = (
        f"Ops and devices were read in {most_bytes // 10**6} MB of code. Those of "
        f"{unparsed} older commits come only from their paths and changed lines."
    )
    return by_commit, [note] if unparsed else []


def _changes_to_code(layout: Layout, shas: Sequence[str]) -> Iterator[tuple[str, list[FileDiff]]]:
    """Yield each commit's changes without tests and docs, which are often most of the patch."""
    repo = layout.tree.repo
    changed = {file.path for _, files in changes(repo, shas, hunks=False) for file in files}
    code = [
        path
        for path in sorted(changed)
        if facts_of(path).kind not in _NOT_CODE or layout.role(path).kind not in _NOT_CODE
    ]
    return changes(repo, shas, code) if code else ((sha, []) for sha in shas)


def _matches(touched: Touched, ops: set[str], devices: set[str]) -> bool:
    if not ops:
        return not devices.isdisjoint(touched.devices)
    return any(op in touched.ops and (not devices or devices & touched.ops[op]) for op in ops)


def _find_op(layout: Layout, name: str, seen: set[str]) -> str:
    """Find an op of the source, or one of `seen`, which may have been removed since."""
    ops = sorted(layout.ops | seen)
    same = (op for op in ops if key(op) == key(name))
    if op := next(same, None) or layout.op_named(name) or layout.op_of_wrapper(name):
        return op
    close = difflib.get_close_matches(name, ops, n=3)
    known = ", ".join(close or ops)
    hint = f"Did you mean {known}?" if close else f"It has: {known}."
    raise UsageError(
        f"The source has no op named {name!r}.",
        hint if known else "No ops were found. Name their files in [layout.ops] of the config.",
    )


def _find_device(config: LayoutConfig, name: str) -> str:
    if device := name if name in config.devices else DEVICE_OF_WORD.get(name.lower()):
        return device
    known = ", ".join(dict.fromkeys([*DEVICE_OF_WORD.values(), *config.devices]))
    raise UsageError(f"{name!r} is not a known device.", f"Give one of: {known}.")

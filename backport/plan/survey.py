"""Every commit of the source since the fork: its state on the target, its ops and its devices."""

import difflib
from collections.abc import Sequence

from msgspec import Struct, structs

from backport.config.layout import LayoutConfig
from backport.errors import UsageError
from backport.git import Repo
from backport.git.diff import FileDiff
from backport.git.history import Logged, changes, log
from backport.model import SCHEMA
from backport.plan import messages
from backport.plan.links import Clue
from backport.plan.presence import Ports, PresenceState
from backport.progress import SILENT, Progress
from backport.source.devices import DEVICE_OF_WORD
from backport.source.ops.changes import ChangeReader, Touched
from backport.source.ops.paths import facts_of
from backport.source.ops.roles import Layout

PARSED_BYTES = 10_000_000
"""How much code is parsed to find the device branches that commits change."""
DEVICE_FACTOR = 10
"""Multiplies PARSED_BYTES when the devices decide which commits are chosen."""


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


class Survey(Struct, kw_only=True):
    schema: int = SCHEMA
    commits: list[SurveyRow]
    """Oldest first."""
    notes: list[str] = []


def survey(
    repo: Repo,
    source: str,
    target: str,
    config: LayoutConfig,
    ops: Sequence[str] = (),
    devices: Sequence[str] = (),
    progress: Progress = SILENT,
) -> Survey:
    """List the source's commits, or only those that change one of `ops` on one of `devices`."""
    layout = Layout(repo.tree(source), config)
    wanted_ops = {_find_op(layout, name) for name in ops}
    wanted_devices = {_find_device(config, name) for name in devices}
    ports = Ports(repo, source, target)
    history = log(repo, source, f"^{target}")
    commits = [commit for commit in history if not commit.is_merge]
    if ops:
        commits = _may_change_ops(layout, commits, wanted_ops)
    notes: list[str] = []
    most_bytes = PARSED_BYTES * (DEVICE_FACTOR if devices else 1)
    by_commit = {}
    if layout.ops or devices:
        by_commit = _read_touched(layout, commits, most_bytes, notes, progress)
    if ops or devices:
        commits = [c for c in commits if _matches(by_commit[c.sha], wanted_ops, wanted_devices)]
    with progress.step(f"Looking for {len(commits)} commits on the target"):
        states = ports.judge(commits, messages.pull_requests(history))
    rows = []
    for commit in commits:
        found, touched = states[commit.sha], by_commit.get(commit.sha) or Touched()
        fields = structs.asdict(found)
        fields.update(ops=sorted(touched.ops), devices=sorted(touched.devices))
        rows.append(SurveyRow(commit.sha, commit.subject, **fields))
    return Survey(commits=rows, notes=notes + ports.notes())


def _read_touched(
    layout: Layout, commits: list[Logged], most_bytes: int, notes: list[str], progress: Progress
) -> dict[str, Touched]:
    """The ops and devices of each commit. Reads the newest first, as parsing stops at a limit."""
    reader = ChangeReader(layout)
    by_commit = {}
    unparsed = 0
    with progress.step("Reading ops and devices") as update:
        for sha, files in changes(layout.tree.repo, [commit.sha for commit in commits[::-1]]):
            may_parse = reader.parsed_bytes < most_bytes
            unparsed += not may_parse
            by_commit[sha] = _touched_by(reader, files, may_parse)
            update(f"{len(by_commit)} of {len(commits)} commits")
    if unparsed:
        notes.append(
            f"Device branches were read in {most_bytes // 10**6} MB of code. The devices of the "
            f"oldest {unparsed} commits come only from their paths and changed lines."
        )
    return by_commit


def _may_change_ops(layout: Layout, commits: list[Logged], ops: set[str]) -> list[Logged]:
    """The commits that change a file of these ops, or a binding, which any op may be in."""
    listings = changes(layout.tree.repo, [commit.sha for commit in commits], hunks=False)
    roles = ([layout.role(file.path) for file in files] for _, files in listings)
    return [
        commit
        for commit, changed in zip(commits, roles, strict=True)
        if any(role.kind == "binding" or role.ops & ops for role in changed)
    ]


def _touched_by(reader: ChangeReader, files: list[FileDiff], may_parse: bool) -> Touched:
    """A commit's ops and devices. Unlike in `touched`, a helper of all ops counts for none."""
    touched = Touched()
    code = [file for file in files if facts_of(file.path).kind not in ("test", "docs")]
    for file in code:
        role = reader.layout.role(file.path)
        if not may_parse or (role.kind == "other" and not role.ops):
            reader.add_mentions(touched, file)
        else:
            reader.add(touched, file)
        if role.kind == "kernel" and role.ops and not role.device:
            reader.add_users(touched, file)
    if not touched.ops:  # Tests count only where the code names no op.
        for file in files:
            if facts_of(file.path).kind == "test" and reader.layout.role(file.path).ops:
                reader.add_mentions(touched, file)
    return touched


def _matches(touched: Touched, ops: set[str], devices: set[str]) -> bool:
    if not ops:
        return not devices.isdisjoint(touched.devices)
    return any(op in touched.ops and (not devices or devices & touched.ops[op]) for op in ops)


def _find_op(layout: Layout, name: str) -> str:
    if op := layout.op_named(name) or layout.op_of_wrapper(name):
        return op
    close = difflib.get_close_matches(name, sorted(layout.ops), n=3)
    known = ", ".join(close or sorted(layout.ops))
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

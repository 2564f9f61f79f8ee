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
"""So many times more, when the devices decide which commits are chosen."""


class SurveyRow(Struct):
    sha: str
    subject: str
    state: PresenceState
    evidence: str
    ops: list[str]
    devices: list[str]
    clue: Clue | None = None
    ports: tuple[str, ...] = ()
    """The target's commits that carry it."""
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
    """With `ops` or `devices`, only the commits that change one of those ops on one of them."""
    layout = Layout(repo.tree(source), config)
    wanted_ops = {_op(layout, name) for name in ops}
    wanted_devices = {_device(config, name) for name in devices}
    ports = Ports(repo, source, target)
    history = log(repo, source, f"^{target}")
    commits = [commit for commit in history if not commit.is_merge]
    commits = _may_concern(layout, commits, wanted_ops) if ops else commits
    notes: list[str] = []
    most_bytes = PARSED_BYTES * (DEVICE_FACTOR if devices else 1)
    reach = _reach(layout, commits, most_bytes, notes, progress) if layout.ops or devices else {}
    if ops or devices:
        commits = [c for c in commits if _matches(reach[c.sha], wanted_ops, wanted_devices)]
    with progress.step(f"Looking for {len(commits)} commits on the target"):
        states = ports.judge(commits, messages.pull_requests(history))
    rows = []
    for commit in commits:
        found, touched = states[commit.sha], reach.get(commit.sha) or Touched()
        fields = structs.asdict(found)
        fields.update(ops=sorted(touched.ops), devices=sorted(touched.devices))
        rows.append(SurveyRow(commit.sha, commit.subject, **fields))
    return Survey(commits=rows, notes=notes + ports.notes())


def _reach(
    layout: Layout, commits: list[Logged], most_bytes: int, notes: list[str], progress: Progress
) -> dict[str, Touched]:
    """Newest first, since parsing stops at `most_bytes`."""
    reader = ChangeReader(layout)
    reach = {}
    unparsed = 0
    with progress.step("Reading ops and devices") as update:
        for sha, files in changes(layout.tree.repo, [commit.sha for commit in commits[::-1]]):
            may_parse = reader.parsed_bytes < most_bytes
            unparsed += not may_parse
            reach[sha] = _reach_of(reader, files, may_parse)
            update(f"{len(reach)} of {len(commits)} commits")
    if unparsed:
        notes.append(
            f"Device branches were read in {most_bytes // 10**6} MB of code. The devices of the "
            f"oldest {unparsed} commits come only from their paths and changed lines."
        )
    return reach


def _may_concern(layout: Layout, commits: list[Logged], ops: set[str]) -> list[Logged]:
    """The commits that change a file of these ops, or a binding, which any op may be in."""
    listings = changes(layout.tree.repo, [commit.sha for commit in commits], hunks=False)
    roles = ([layout.role(file.path) for file in files] for _, files in listings)
    return [
        commit
        for commit, changed in zip(commits, roles, strict=True)
        if any(role.kind == "binding" or role.ops & ops for role in changed)
    ]


def _reach_of(reader: ChangeReader, files: list[FileDiff], may_parse: bool) -> Touched:
    """Whose code a commit is. Unlike `touched`, a helper that all ops share is no op's."""
    touched = Touched()
    tests = [file for file in files if facts_of(file.path).kind == "test"]
    code = [file for file in files if facts_of(file.path).kind not in ("test", "docs")]
    for file in code:
        role = reader.layout.role(file.path)
        if not may_parse or (role.kind == "other" and not role.ops):
            reader.add_mentions(touched, file)
        else:
            reader.add(touched, file)
        if role.kind == "kernel" and role.ops and not role.device:
            reader.add_users(touched, file)
    # An op's tests speak for a commit only where no code does.
    for file in () if touched.ops else tests:
        if reader.layout.role(file.path).ops:
            reader.add_mentions(touched, file)
    return touched


def _matches(touched: Touched, ops: set[str], devices: set[str]) -> bool:
    if not ops:
        return not devices.isdisjoint(touched.devices)
    return any(op in touched.ops and (not devices or devices & touched.ops[op]) for op in ops)


def _op(layout: Layout, name: str) -> str:
    if op := layout.op_named(name) or layout.op_of_wrapper(name):
        return op
    close = difflib.get_close_matches(name, sorted(layout.ops), n=3)
    known = ", ".join(close or sorted(layout.ops))
    hint = f"Did you mean {known}?" if close else f"It has: {known}."
    raise UsageError(
        f"The source has no op named {name!r}.",
        hint if known else "No ops were found. Name their files in [layout.ops] of the config.",
    )


def _device(config: LayoutConfig, name: str) -> str:
    if device := name if name in config.devices else DEVICE_OF_WORD.get(name.lower()):
        return device
    known = ", ".join(dict.fromkeys([*DEVICE_OF_WORD.values(), *config.devices]))
    raise UsageError(f"{name!r} is not a known device.", f"Give one of: {known}.")

"""The report: what each stage found. Its JSON form is `report.json`."""

import json
from typing import Any, Literal

import msgspec
from msgspec import Struct

SCHEMA = 1
UNBUILT = "not-built"
"""The kind of finding for a kernel that no build rule covers. A warning, but it needs review."""

Status = Literal["ready", "needs-review", "already-present", "conflict", "failed"]
Stage = Literal["plan", "apply", "check", "build", "parity", "publish"]
Resolve = Literal["none", "safe", "all"]
Outcome = Literal["picked", "adapted", "already-present", "dropped", "conflict", "pending"]
Fate = Literal["landed", "adapted", "present", "dropped", "conflict", "lost"]
Result = Literal["passed", "failed", "compiled", "not-exercised", "unavailable"]
Side = Literal["backport", "source", "target", "source-parent"]
TestOutcome = Literal["passed", "no-op-called", "skipped", "failed", "failed-before", "flaky"]

EXIT_CODES: dict[Status, int] = {
    "ready": 0,
    "needs-review": 0,
    "already-present": 0,
    "failed": 1,
    "conflict": 3,
}


class PickedCommit(Struct):
    source: str
    outcome: Outcome
    subject: str = ""
    commit: str | None = None
    """The commit of the backport that carries it."""
    note: str = ""
    mainline: int | None = None
    """For a merge, which parent its change is measured from."""


class Hunk(Struct):
    """The fate of one hunk of a source commit."""

    source: str
    path: str
    fate: Fate
    rule: str | None = None
    reason: str | None = None
    line: int | None = None
    """Where it starts in the source commit's file."""
    review: bool = False
    """A person should look at it, which makes the backport `needs-review`."""
    original: str = ""
    """The source's hunk as diff lines. Empty when it landed."""
    result: str = ""
    """What the backport does there instead, as diff lines."""


class ExtraChange(Struct):
    """A change in the backport that no source commit made."""

    path: str
    line: int | None
    diff: str


class Finding(Struct, frozen=True):
    kind: str
    severity: Literal["error", "warning"]
    path: str
    line: int | None
    message: str


class RelatedCommit(Struct):
    """A prerequisite of the pick, or a later fix of it."""

    sha: str
    reason: str
    subject: str = ""
    picked: bool = False
    """It was added to the backport."""
    reverts: bool = False
    docs_only: bool = False


class MergedPullRequest(Struct):
    """What a forge knows of a merged pull request."""

    number: int
    title: str
    base_branch: str
    merge_commit: str
    """The merge commit, the squash commit or the last rebased commit."""
    commit_count: int
    commit_messages: list[str]
    """Of its own commits, oldest first. Fewer than `commit_count` if the forge cut the list."""


class ConflictedFile(Struct):
    path: str
    reason: str
    target_commits: list[str] = []
    """The commits on the target that caused it, each as `<short id> <subject>`."""
    source_commits: list[str] = []
    """Likewise for the source's unpicked commits."""


class Conflict(Struct):
    source: str
    files: list[ConflictedFile]
    rules_that_would_help: list[str] = []
    """The rules that `--resolve all` would bring to bear."""
    worktree: str | None = None
    """Where the pick is paused. None in a dry run."""
    options: list[str] = []
    """The flags of this pick that a command to try it again must repeat."""


class Build(Struct):
    side: Side
    commit: str
    result: Literal["built", "no-extension", "not-needed", "failed"]
    detail: str = ""
    seconds: float = 0.0
    log: str | None = None
    devices: list[str] = []
    """If it failed, the devices of that run. It may build well on a machine without them."""


class OpResult(Struct):
    op: str
    device: str
    result: Result
    detail: str = ""
    required: bool = False
    """The pick changes this code or the config asks for the device, so only `passed` is ready."""
    drift: bool = False
    """It `failed`, but the branches differed in the same way before the pick."""
    calls: int = 0
    command: str | None = None
    """Reproduces a failure, or runs on its device what could not run here."""


class TestResult(Struct):
    __test__ = False

    id: str
    outcome: TestOutcome
    detail: str = ""


class FileCoverage(Struct):
    """Which of a file's changed, executable lines ran."""

    path: str
    covered: list[int]
    uncovered: list[int]


class Evidence(Struct):
    """One run of build and parity: which tree it speaks for, and where it ran."""

    tree: str
    devices: list[str]
    """The devices that were present and tested."""
    environment: dict[str, str]
    cached: bool = False


class Target(Struct):
    """The backport to one branch."""

    branch: str
    status: Status = "failed"
    head: str | None = None
    tree: str | None = None
    commits: list[PickedCommit] = []
    hunks: list[Hunk] = []
    findings: list[Finding] = []
    prerequisites: list[RelatedCommit] = []
    fixes: list[RelatedCommit] = []
    ops: list[OpResult] = []
    pull_request: str | None = None

    reasons: list[str] = []
    """Why the status is what it is."""
    stages: list[Stage] = []
    base: str | None = None
    """The commit of `branch` that the backport sits on."""
    head_branch: str | None = None
    source_branch: str | None = None
    source_pr: int | None = None
    conflict: Conflict | None = None
    extra_changes: list[ExtraChange] = []
    builds: list[Build] = []
    tests: list[TestResult] = []
    coverage: list[FileCoverage] = []
    coverage_floor: float | None = None
    evidence: list[Evidence] = []
    logs: list[str] = []
    """Paths of the logs of tests, replays and compile checks."""
    concerns: list[str] = []
    """Anything else that makes the backport `needs-review`."""
    notes: list[str] = []
    """Worth saying, but with no bearing on the status."""
    error: str | None = None
    """What stopped this target, and the next step, when it was not the pick's own fault."""
    error_code: int = 0

    @property
    def exit_code(self) -> int:
        return max(EXIT_CODES[self.status], self.error_code)


class Report(Struct, kw_only=True):
    schema: int = SCHEMA
    targets: list[Target]

    @property
    def exit_code(self) -> int:
        return max((target.exit_code for target in self.targets), default=0)


def to_json(value: Any) -> bytes:
    """Encode as UTF-8 JSON. A byte of a path that is not UTF-8 becomes `?`."""
    text = json.dumps(msgspec.to_builtins(value), indent=2, ensure_ascii=False)
    return text.encode(errors="replace") + b"\n"

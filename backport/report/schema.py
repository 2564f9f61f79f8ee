"""Schema 1 of `report.json`: the public view of the results. docs/json.md has its fields."""

import json
from typing import Any

import msgspec
from msgspec import Struct

from backport import model
from backport.results import Gap, Needs, Run
from backport.secrets import redact_tokens

_EXIT_CODES = {"failed": 1, "conflict": 3}


class Target(Struct):
    """The backport to one branch. New fields go last, since callers may pass them by position."""

    branch: str
    status: model.Status = "failed"
    head: model.CommitId | None = None
    tree: model.TreeId | None = None
    commits: list[model.PickedCommit] = []
    hunks: list[model.Hunk] = []
    findings: list[model.Finding] = []
    prerequisites: list[model.RelatedCommit] = []
    fixes: list[model.RelatedCommit] = []
    ops: list[model.OpResult] = []
    pull_request: str | None = None
    reasons: list[str] = []
    stages: list[model.Stage] = []
    base: model.CommitId | None = None
    head_branch: str | None = None
    source_branch: str | None = None
    source_pr: int | None = None
    conflict: model.Conflict | None = None
    extra_changes: list[model.ExtraChange] = []
    builds: list[model.Build] = []
    tests: list[model.TestResult] = []
    coverage: list[model.FileCoverage] = []
    coverage_floor: float | None = None
    evidence: list[model.Evidence] = []
    logs: list[str] = []
    concerns: list[str] = []
    notes: list[str] = []
    error: str | None = None
    error_code: int = 0
    mergeable: bool = False
    codes: list[str] = []
    needs: Needs | None = None
    gaps: list[Gap] = []
    reached: list[str] = []
    runs: list[Run] = []
    """Each machine's own results, where the fields above merge those of several."""
    differences: list[model.Difference] = []
    identical: dict[str, bool] = {}
    comparisons: list[model.DeviceComparison] = []
    group: model.SyncGroup | None = None

    @property
    def exit_code(self) -> int:
        return max(_EXIT_CODES.get(self.status, 0), self.error_code)


class Report(Struct, kw_only=True):
    schema: int = model.SCHEMA
    targets: list[Target]

    @property
    def exit_code(self) -> int:
        return max((target.exit_code for target in self.targets), default=0)


def to_json(value: Any) -> bytes:
    """Encode as UTF-8 JSON, with tokens hidden. A byte of a path that is not UTF-8 becomes `?`."""
    text = json.dumps(msgspec.to_builtins(value), indent=2, ensure_ascii=False)
    return redact_tokens(text).encode(errors="replace") + b"\n"

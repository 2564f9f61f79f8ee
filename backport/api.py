"""The commands as functions, for bots. They print nothing. See docs/api.md."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

import msgspec

from backport.errors import BackportError, UsageError
from backport.pipeline import audit as auditing
from backport.pipeline import missing as surveying
from backport.pipeline import pick as picking
from backport.pipeline import resume as resuming
from backport.pipeline import verify as verifying
from backport.pipeline.request import PickRequest, VerifyRequest, program_path
from backport.pipeline.resume import PauseSummary
from backport.pipeline.workspace import Workspace
from backport.plan.survey import Survey
from backport.progress import SILENT, Progress
from backport.report.markdown import render as to_markdown
from backport.report.schema import Report, Target, to_json
from backport.report.view import to_report

__all__ = [
    "BackportError",
    "PauseSummary",
    "PickRequest",
    "Progress",
    "Report",
    "Survey",
    "Target",
    "UsageError",
    "VerifyRequest",
    "abort",
    "audit",
    "missing",
    "pick",
    "resume",
    "status",
    "to_json",
    "to_markdown",
    "verify",
]

Folder = str | os.PathLike[str]
_Request = TypeVar("_Request", PickRequest, VerifyRequest)


def pick(clone: Folder, request: PickRequest, *, progress: Progress = SILENT) -> Report:
    """Run `backport pick`. A conflict or a failed verdict is in the report, and raises nothing."""
    request = _validated(request)
    with _open(clone, progress, read_only=request.dry_run) as workspace:
        return picking.pick(workspace, request)


def resume(
    clone: Folder, branch: str | None = None, *, skip: bool = False, progress: Progress = SILENT
) -> Report:
    """Run `backport pick --continue`, or `--skip`. `branch` chooses among several paused picks."""
    with _open(clone, progress, read_only=False) as workspace:
        return resuming.resume(workspace, [branch] if branch else [], skip=skip)


def abort(clone: Folder, branch: str | None = None) -> Path | None:
    """Run `backport pick --abort`. Return the worktree that was removed, if a pick was paused."""
    with _open(clone, SILENT, read_only=False) as workspace:
        return resuming.abort(workspace, [branch] if branch else [])


def status(clone: Folder) -> list[PauseSummary]:
    """List the paused picks, as `backport status` does."""
    with _open(clone, SILENT, read_only=True) as workspace:
        return resuming.status(workspace)


def missing(
    clone: Folder,
    branch: str | None = None,
    *,
    source: str | None = None,
    ops: Sequence[str] = (),
    devices: Sequence[str] = (),
    progress: Progress = SILENT,
) -> Survey:
    """Run `backport missing`. The result has every commit, as its JSON does."""
    _refuse_strings(ops=ops, devices=devices)
    with _open(clone, progress, read_only=True) as workspace:
        target = workspace.target(branch)
        return surveying.missing(workspace, workspace.source(source), target, ops, devices)


def audit(
    clone: Folder,
    range: str,
    sources: Sequence[str] = (),
    *,
    source: str | None = None,
    progress: Progress = SILENT,
) -> Report:
    """Run `backport audit`."""
    _refuse_strings(sources=sources)
    with _open(clone, progress, read_only=True) as workspace:
        return to_report([auditing.audit(workspace, range, sources, source)])


def verify(clone: Folder, request: VerifyRequest, *, progress: Progress = SILENT) -> Report:
    """Run `backport verify`."""
    request = _validated(request)
    with _open(clone, progress, read_only=False) as workspace:
        return verifying.verify(workspace, request)


def _open(clone: Folder, progress: Progress, read_only: bool) -> AbstractContextManager[Workspace]:
    if not os.path.isdir(clone):
        raise UsageError(f"{clone} is not a folder.", "Give the path of a clone.")
    return Workspace.open(Path(clone).resolve(), progress, read_only)


def _validated(request: _Request) -> _Request:
    """Make the paths absolute and check the types, since `push="no"` would push."""
    fields = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in msgspec.structs.asdict(request).items()
    }
    try:
        request = msgspec.convert(fields, type(request))
    except msgspec.ValidationError as error:
        raise UsageError(f"The request is not valid: {error}.", "See docs/api.md.") from None
    return msgspec.structs.replace(
        request,
        python=request.python and program_path(request.python),
        report_dir=request.report_dir and os.path.abspath(request.report_dir),
    )


def _refuse_strings(**arguments: Sequence[str]) -> None:
    for name, value in arguments.items():
        if isinstance(value, str):
            raise UsageError(f"`{name}` takes a list, not one string.", f"Write [{value!r}].")

"""`backport pick --continue`, `--abort` and `backport status`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from backport.errors import BackportError, UsageError
from backport.phrases import some
from backport.pipeline import paused
from backport.pipeline.job import Job
from backport.pipeline.outcome import EXPECTED_ERRORS, prepare_report_dir, stopped_by, write_report
from backport.pipeline.pick import require_publishable
from backport.pipeline.resolution import unmerged_paths
from backport.pipeline.run_backport import run_backport
from backport.pipeline.workspace import Workspace
from backport.plan.trials import Trials
from backport.report.schema import Report
from backport.results import Candidate, Results


class PauseSummary(Struct, frozen=True):
    worktree: str
    branch: str | None = None
    head_branch: str | None = None
    source: str | None = None
    subject: str = ""
    position: int = 0
    of: int = 0
    unmerged: list[str] = []
    error: str | None = None
    """Why the pick cannot be read, and how to drop it. Then only `worktree` is known."""


def status(workspace: Workspace) -> list[PauseSummary]:
    summaries = []
    for path in _state_files(workspace):
        try:
            summaries.append(_summary(workspace, paused.load(path)))
        except FileNotFoundError:  # Another run has just finished it.
            continue
        except BackportError as error:
            reason = f"{error.cause}\n{error.next_step}".strip()
            summaries.append(PauseSummary(str(path.with_suffix("")), error=reason))
    return summaries


def _summary(workspace: Workspace, state: paused.PausedPick) -> PauseSummary:
    worktree = paused.worktree_of(workspace, state.head_branch)
    sources = [sha for sha, _ in state.picks]
    return PauseSummary(
        branch=state.branch,
        head_branch=state.head_branch,
        source=state.stopped_at,
        subject=workspace.repo.commit(state.stopped_at).subject,
        position=sources.index(state.stopped_at) + 1,
        of=len(sources),
        worktree=str(worktree.path),
        unmerged=unmerged_paths(worktree) if paused.is_laid_out(workspace, state) else [],
    )


def resume(workspace: Workspace, branches: Sequence[str] = (), **changes: Any) -> Report:
    """Go on with a paused pick. `changes` replace fields of the request that started it."""
    path = _the_one(workspace, branches)
    with workspace.lock(paused.load(path).head_branch):
        if not path.exists():
            raise UsageError("Another run has finished that pick, or dropped it.")
        return _resume(workspace, paused.load(path), changes)


def _resume(workspace: Workspace, state: paused.PausedPick, changes: dict[str, Any]) -> Report:
    repo = workspace.repo
    if state.checkout and _is_checkout(workspace, Path(state.checkout)):
        repo.move_to(Path(state.checkout))
    request = replace(state.request, **changes)
    prepare_report_dir(request.report_dir)
    config = replace(request.over(workspace.config.for_branch(state.branch)), resolve=state.resolve)
    resolved, notes = dict(state.resolved), []
    if paused.is_laid_out(workspace, state):
        resolved[state.stopped_at], products = paused.read_resolution(workspace, state)
        if products:
            notes.append(f"Staged build products are left out: {some(products, 5)}.")
    target = Candidate(
        branch=state.branch,
        base=state.base,
        source_branch=state.source_branch,
        source_pr=request.pr,
    )
    try:
        if request.push:
            branch = workspace.branch(state.branch)
            require_publishable(workspace, branch, config)
            if branch.tip != state.base:
                notes.append(
                    f"{state.branch} has moved on since the pause. "
                    f"The backport and its evidence are for {state.base[:9]}."
                )
        job = Job(
            workspace,
            request,
            config,
            replace(target, notes=notes),
            Trials(repo, state.base, config.resolve),
            state.plan(repo).after_conflict,
            replace(state, request=request),
            resolved,
        )
        results = run_backport(job)
    except EXPECTED_ERRORS as error:
        results = stopped_by(error, Results.of(target))
    return write_report(repo, [results], request.report_dir)


def _is_checkout(workspace: Workspace, folder: Path) -> bool:
    """It may be gone, or belong to the repository that ours was copied from."""
    asked = ("rev-parse", "--path-format=absolute", "--git-common-dir")
    with suppress(BackportError):
        return Path(workspace.repo.text("-C", str(folder), *asked)) == workspace.repo.git_dir
    return False


def abort(workspace: Workspace, branches: Sequence[str] = ()) -> Path | None:
    """Drop a paused pick, and give the worktree that it had. Having none is no error."""
    if not _state_files(workspace):
        return None
    path = _the_one(workspace, branches)
    state = _readable(path)
    with workspace.lock(state.head_branch if state else path.name):
        # A branch that an earlier --continue made would otherwise pass for work by hand.
        state = _readable(path)
        if state and workspace.repo.find(f"refs/heads/{state.head_branch}") in state.heads:
            workspace.repo.attempt("branch", "-D", "--", state.head_branch)
        paused.remove(workspace, path)
    return path.with_suffix("")


def _state_files(workspace: Workspace) -> list[Path]:
    return sorted(paused.folder(workspace).glob("*.json"))


def _readable(path: Path) -> paused.PausedPick | None:
    with suppress(BackportError, FileNotFoundError):
        return paused.load(path)
    return None


def _the_one(workspace: Workspace, branches: Sequence[str]) -> Path:
    """The pause that -b names, else the one we are standing in, else the only one."""
    names = {}
    for path in _state_files(workspace):
        state = _readable(path)
        names[path] = [state.head_branch, state.branch, path.stem] if state else [path.stem]
    paths = [path for path in names if not branches or {*names[path]} & {*branches}]
    paths = [path for path in paths if path.with_suffix("") == workspace.started_in] or paths
    if not paths:
        which = f" for {', '.join(branches)}" if branches else ""
        raise UsageError(f"No pick is paused{which}.", "`backport status` lists paused picks.")
    if len(paths) > 1:
        raise UsageError(
            f"Several picks are paused: {', '.join(names[path][0] for path in paths)}.",
            "Name one, or its target, with -b; or run this inside its worktree.",
        )
    return paths[0]

"""`backport pick --continue`, `--abort` and `backport status`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from backport.apply import apply_series
from backport.errors import BackportError, UsageError
from backport.model import Report, Target
from backport.pipeline import paused
from backport.pipeline.carry import Job, carry, findings_of
from backport.pipeline.outcome import conclude, prepare, recording_errors
from backport.pipeline.pick import require_publishable
from backport.pipeline.resolution import unmerged_paths
from backport.pipeline.workspace import Workspace
from backport.report.wording import some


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
    request = state.request = structs.replace(state.request, **changes)
    prepare(request.report_dir)
    config = request.over(workspace.config.for_branch(state.branch))
    config = structs.replace(config, resolve=state.resolve)
    target = Target(
        state.branch,
        base=state.base,
        source_branch=state.source_branch,
        source_pr=request.pr,
        # Those that were not added were sought for a conflict that is now resolved.
        prerequisites=[commit for commit in state.prerequisites if commit.picked],
        fixes=state.fixes,
    )
    resolved = dict(state.resolved)
    if paused.is_laid_out(workspace, state):
        resolved[state.stopped_at], products = paused.read_resolution(workspace, state)
        if products:
            target.notes.append(f"Staged build products are left out: {some(products, 5)}.")
    with recording_errors(target):
        if request.push:
            branch = workspace.branch(state.branch)
            require_publishable(workspace, branch, config)
            if branch.tip != state.base:
                target.notes.append(
                    f"{state.branch} has moved on since the pause. "
                    f"The backport and its evidence are for {state.base[:9]}."
                )
        picks = state.load_picks(repo)
        series = apply_series(repo, picks, state.base, config.resolve, resolved)
        job = Job(workspace, request, config, target, state.base, picks, state, resolved)
        carry(job, series, findings_of(job, series, state.base))
    return conclude(workspace.repo, [target], request.report_dir)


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

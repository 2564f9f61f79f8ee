"""`backport pick --continue`, `--abort` and `backport status`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import structs

from backport.apply import Pick, apply_series
from backport.check import check
from backport.errors import BackportError, UsageError
from backport.model import Report, Target
from backport.pipeline import paused
from backport.pipeline.carry import Job, carry
from backport.pipeline.pick import conclude, recording_errors
from backport.pipeline.workspace import Workspace


@dataclass(frozen=True)
class PauseSummary:
    branch: str
    head_branch: str
    source: str
    subject: str
    position: int
    of: int
    worktree: str
    unmerged: list[str]


def status(workspace: Workspace) -> list[PauseSummary]:
    summaries = []
    for state in map(paused.load, _state_files(workspace)):
        worktree = paused.worktree_of(workspace, state.head_branch)
        sources = [sha for sha, _ in state.picks]
        summaries.append(
            PauseSummary(
                branch=state.branch,
                head_branch=state.head_branch,
                source=state.stopped_at,
                subject=workspace.repo.commit(state.stopped_at).subject,
                position=sources.index(state.stopped_at) + 1,
                of=len(sources),
                worktree=str(worktree.path),
                unmerged=paused.unmerged_paths(worktree) if _laid_out(workspace, state) else [],
            )
        )
    return summaries


def resume(workspace: Workspace, branches: Sequence[str] = (), **changes: Any) -> Report:
    """Go on with a paused pick. `changes` replace fields of the request that started it."""
    state = paused.load(_the_one(workspace, branches))
    repo = workspace.repo
    if state.checkout and Path(state.checkout).is_dir():
        workspace.checkout = Path(state.checkout)
    request = structs.replace(state.request, **{"resolve": state.resolve, **changes})
    config = request.over(workspace.config.for_branch(state.branch))
    resolved = dict(state.resolved)
    if _laid_out(workspace, state):
        resolved[state.stopped_at] = paused.resolution(workspace, state)
    picks = [Pick(repo.commit(sha), parent) for sha, parent in state.picks]
    target = Target(
        state.branch,
        base=state.base,
        source_branch=state.source_branch,
        source_pr=request.pr,
        # Those that were not added were sought for a conflict that is now resolved.
        prerequisites=[commit for commit in state.prerequisites if commit.picked],
        fixes=state.fixes,
    )
    with recording_errors(target):
        series = apply_series(repo, picks, state.base, config.resolve, resolved)
        before, after, source = map(repo.tree, (state.base, series.tree, picks[-1].commit.tree))
        findings = [] if series.stop else check(before, after, [source])
        job = Job(workspace, request, config, target, state.base, picks, state, resolved)
        carry(job, series, findings)
        if target.head == state.base:
            target.notes += paused.release(workspace, state.head_branch, resumed=True)
    return conclude(workspace, [target], request.report_dir)


def abort(workspace: Workspace, branches: Sequence[str] = ()) -> Path | None:
    """Drop a paused pick, and give the worktree that it had. Having none is no error."""
    if not _state_files(workspace):
        return None
    path = _the_one(workspace, branches)
    state = _readable(path)
    with workspace.lock(state.head_branch if state else path.name):
        # A branch that an earlier --continue made would otherwise pass for work by hand.
        if state and state.head == workspace.repo.find(f"refs/heads/{state.head_branch}"):
            workspace.repo.attempt("branch", "-D", "--", state.head_branch)
        paused.remove(workspace, path)
    return path.with_suffix("")


def _laid_out(workspace: Workspace, state: paused.PausedPick) -> bool:
    worktree = paused.worktree_of(workspace, state.head_branch)
    return state.worktree_ready and (worktree.path / ".git").exists() and bool(worktree.admin_dir)


def _state_files(workspace: Workspace) -> list[Path]:
    return sorted(paused.folder(workspace).glob("*.json"))


def _readable(path: Path) -> paused.PausedPick | None:
    with suppress(BackportError):
        return paused.load(path)
    return None


def _the_one(workspace: Workspace, branches: Sequence[str]) -> Path:
    """The pause that -b names, else the one we are standing in, else the only one."""
    paths = _state_files(workspace)
    states = {path: _readable(path) for path in paths}
    if branches:
        paths = [p for p, s in states.items() if s and {s.branch, s.head_branch} & {*branches}]
    paths = [path for path in paths if path.with_suffix("") == workspace.repo.root] or paths
    if not paths:
        which = f" for {', '.join(branches)}" if branches else ""
        raise UsageError(f"No pick is paused{which}.", "`backport status` lists paused picks.")
    damaged = [path for path in paths if not states[path]]
    if len(paths) > 1 and not damaged:
        names = ", ".join(state.head_branch for path in paths if (state := states[path]))
        raise UsageError(
            f"Several picks are paused: {names}.",
            "Name one, or its target, with -b; or run this inside its worktree.",
        )
    return (damaged or paths)[0]

"""A pick that waits for a person: its stored state, and the worktree to resolve it in."""

import json
import os
import shlex
import tempfile
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from backport.apply import Pick, Series
from backport.errors import BackportError
from backport.git import Repo
from backport.git.merge import scratch_commit
from backport.git.worktree import Worktree
from backport.locks import file_name, write_atomically
from backport.model import CommitId, RelatedCommit, Resolve, TreeId
from backport.phrases import some
from backport.pipeline import resolution
from backport.pipeline.messages import commit_series
from backport.pipeline.request import PickRequest
from backport.pipeline.workspace import Workspace
from backport.plan.planner import Plan
from backport.results import Gap


class PausedPick(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    head_branch: str
    checkout: str | None
    """Where the config comes from."""
    request: PickRequest
    branch: str
    base: CommitId
    source_branch: str | None
    picks: list[tuple[CommitId, CommitId | None]]
    """Each source commit, with the parent that its change is measured from."""
    prerequisites: list[RelatedCommit]
    fixes: list[RelatedCommit]
    gaps: list[Gap] = []
    resolve: Resolve
    resolved: dict[CommitId, TreeId]
    """For each source commit that a person resolved, the tree that they made."""
    stopped_at: CommitId
    stop_tree: TreeId
    unmerged: list[str]
    worktree_ready: bool = False
    """False if a kill came while the worktree still showed an earlier conflict."""
    heads: list[str] = []
    """What each `--continue` committed."""

    def plan(self, repo: Repo) -> Plan:
        picks = [Pick(repo.commit(sha), parent) for sha, parent in self.picks]
        return Plan(picks, self.prerequisites, self.fixes, self.gaps)


def folder(workspace: Workspace) -> Path:
    return workspace.state_dir / "paused"


def state_file(workspace: Workspace, head_branch: str) -> Path:
    return folder(workspace) / f"{file_name(head_branch.removeprefix('backport/'))}.json"


def worktree_of(workspace: Workspace, head_branch: str) -> Worktree:
    return Worktree(workspace.repo, state_file(workspace, head_branch).with_suffix(""))


def save(workspace: Workspace, state: PausedPick) -> None:
    # The standard library's JSON keeps paths that are not UTF-8.
    content = json.dumps(msgspec.to_builtins(state), indent=2).encode()
    write_atomically(state_file(workspace, state.head_branch), content)


def load(path: Path) -> PausedPick:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), PausedPick)
    except (ValueError, msgspec.ValidationError) as error:
        raise BackportError(
            f"The paused pick in {path} is damaged, or is from a later backport: {error}",
            how_to_drop(path.stem),
        ) from None


def how_to_drop(name: str) -> str:
    return f"To drop it: backport pick --abort --branch={shlex.quote(name)}"


def is_laid_out(workspace: Workspace, state: PausedPick) -> bool:
    return state.worktree_ready and worktree_of(workspace, state.head_branch).is_usable()


def pause(workspace: Workspace, state: PausedPick, series: Series) -> None:
    """Store the pick and lay out its conflict."""
    assert series.stop
    repo = workspace.repo
    worktree = worktree_of(workspace, state.head_branch)
    save(workspace, replace(state, worktree_ready=False))
    done, _ = commit_series(repo, series, state.base)
    worktree.check_out(done, series.stop.tree)
    rows = []
    for file in series.stop.unmerged:
        rows.append(f"0 {'0' * len(done)}\t{file.path}\0")
        for stage, entry in enumerate((file.base, file.target, file.source), start=1):
            if entry:
                rows.append(f"{entry.mode} {entry.id} {stage}\t{file.path}\0")
    worktree.run("update-index", "-z", "--index-info", input=os.fsencode("".join(rows)))
    keep_objects(workspace, state)
    save(workspace, replace(state, worktree_ready=True))


def keep_objects(workspace: Workspace, state: PausedPick) -> None:
    """Keep `git gc` from the commits and trees that continuing needs, however long the pause."""
    repo = workspace.repo
    parents = {parent for _, parent in state.picks}
    kept: list[str] = [sha for sha, _ in state.picks if sha not in parents]
    kept += [scratch_commit(repo, tree) for tree in state.resolved.values()]
    keeper = scratch_commit(repo, state.stop_tree, *dict.fromkeys([state.base, *kept]))
    ref = _unlocked_keeper(workspace, state_file(workspace, state.head_branch))
    repo.run("update-ref", ref, keeper)


def _unlocked_keeper(workspace: Workspace, path: Path) -> str:
    """Only the holder of the pick's lock writes this ref, so git's lock on it is from a kill."""
    ref = f"refs/backport/paused/{path.stem.replace('.', '_')}"
    if (stale := workspace.repo.git_dir / f"{ref}.lock").exists():
        stale.unlink()
    return ref


def with_work(workspace: Workspace, head_branch: str) -> PausedPick | None:
    """The paused pick of this name, if a person has done anything in it."""
    path = state_file(workspace, head_branch)
    if not path.exists():
        return None
    state = load(path)
    if state.resolved:
        return state
    if not is_laid_out(workspace, state):
        return None
    worktree = worktree_of(workspace, head_branch)
    touched = (
        set(resolution.unmerged_paths(worktree)) != set(state.unmerged)
        or resolution.untracked(worktree)
        or _differs_from(workspace, state, state.stop_tree)
    )
    return state if touched else None


def _differs_from(workspace: Workspace, state: PausedPick, tree: str) -> bool:
    stop, source = map(workspace.repo.tree, (state.stop_tree, state.stopped_at))
    return resolution.differs_from(worktree_of(workspace, state.head_branch), tree, stop, source)


def read_resolution(workspace: Workspace, state: PausedPick) -> tuple[TreeId, list[str]]:
    """The tree that the person made, and the build products that were left out of it."""
    trees = map(workspace.repo.tree, (state.stop_tree, state.base, state.stopped_at))
    worktree = worktree_of(workspace, state.head_branch)
    return resolution.resolved_tree(worktree, state.unmerged, *trees)


def release(workspace: Workspace, head_branch: str, head: str) -> list[str]:
    """Clear the pause of a pick that ended at `head`, unless it holds work that `head` lacks.

    Gives notes on what was kept.
    """
    path, worktree = state_file(workspace, head_branch), worktree_of(workspace, head_branch)
    state = with_work(workspace, head_branch)
    if state and not _went_into(workspace, state, head):
        return [f"Your work in {worktree.path} is not in this backport. {how_to_drop(head_branch)}"]
    notes = []
    if state and is_laid_out(workspace, state) and (names := resolution.untracked(worktree)):
        (shelf := workspace.state_dir / "left-out").mkdir(exist_ok=True)
        kept = Path(tempfile.mkdtemp(prefix=f"{path.stem}-", dir=shelf))
        for name in names:
            (kept / name).parent.mkdir(parents=True, exist_ok=True)
            (worktree.path / name).rename(kept / name)
        notes.append(f"Never staged, so left out: {some(names, 5)}. They are kept in {kept}")
    remove(workspace, path)
    return notes


def _went_into(workspace: Workspace, state: PausedPick, head: str) -> bool:
    used = state.resolved.get(state.stopped_at)
    if not used or head not in state.heads[-1:]:
        return False
    # The person may have gone on editing, during the build or after a refused push.
    return not (is_laid_out(workspace, state) and _differs_from(workspace, state, used))


def remove(workspace: Workspace, path: Path) -> None:
    """Needs nothing from the state file, so it works on a damaged one."""
    worktree = Worktree(workspace.repo, path.with_suffix(""))
    worktree.is_usable()  # So that the links lead into this repository, and not one it came from.
    worktree.remove()
    # A lock on packed-refs, which is not ours to break, must not make the pick stay.
    workspace.repo.attempt("update-ref", "-d", _unlocked_keeper(workspace, path))
    for unfinished in path.parent.glob(f"{path.name}.*.part"):
        unfinished.unlink()
    path.unlink(missing_ok=True)

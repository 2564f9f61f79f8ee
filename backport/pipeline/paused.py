"""A pick that waits for a person: its stored state, and the worktree to resolve it in."""

import json
import os
import shlex
import shutil
from pathlib import Path
from typing import Literal

import msgspec

from backport.apply import Series
from backport.errors import BackportError, UnresolvedError
from backport.git.merge import scratch_commit
from backport.git.worktree import Worktree
from backport.locks import file_name, write_atomically
from backport.model import RelatedCommit, Resolve
from backport.pipeline.messages import commit_series
from backport.pipeline.request import PickRequest
from backport.pipeline.workspace import Workspace


class PausedPick(msgspec.Struct, kw_only=True):
    version: Literal[1] = 1
    head_branch: str
    checkout: str | None
    """Where the config comes from."""
    request: PickRequest
    branch: str
    base: str
    source_branch: str | None
    picks: list[tuple[str, str | None]]
    """Each source commit, with the parent that its change is measured from."""
    prerequisites: list[RelatedCommit]
    fixes: list[RelatedCommit]
    resolve: Resolve
    resolved: dict[str, str]
    stopped_at: str
    stop_tree: str
    unmerged: list[str]
    worktree_ready: bool = False
    """False if a kill came while the worktree still showed an earlier conflict."""
    head: str | None = None
    """What the last `--continue` committed."""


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
            "Drop it with `backport pick --abort`, and pick again.",
        ) from None


def pause(workspace: Workspace, state: PausedPick, series: Series, *, replace: bool) -> None:
    """Store the pick and lay out its conflict. A rerun keeps what a person has done so far."""
    assert series.stop
    repo = workspace.repo
    if not replace and _holds_work(workspace, state.head_branch):
        return
    save(workspace, state)
    done, _ = commit_series(repo, series, state.base, squash=False, signoff=False, trial=True)
    worktree = worktree_of(workspace, state.head_branch)
    worktree.check_out(done, series.stop.tree)
    rows = []
    for file in series.stop.unmerged:
        rows.append(f"0 {'0' * len(done)}\t{file.path}\0")
        for stage, entry in enumerate((file.base, file.target, file.source), start=1):
            if entry:
                rows.append(f"{entry.mode} {entry.id} {stage}\t{file.path}\0")
    worktree.run("update-index", "-z", "--index-info", input=os.fsencode("".join(rows)))
    # Keeps `git gc` from the trees that continuing needs, however long the pause.
    kept = [scratch_commit(repo, tree) for tree in state.resolved.values()]
    keeper = scratch_commit(repo, state.stop_tree, *dict.fromkeys([*kept, state.stopped_at]))
    repo.run("update-ref", _keeper_ref(worktree), keeper)
    state.worktree_ready = True
    save(workspace, state)


def _keeper_ref(worktree: Worktree) -> str:
    return f"refs/backport/paused/{worktree.path.name.replace('.', '_')}"


def _holds_work(workspace: Workspace, head_branch: str) -> bool:
    path, worktree = state_file(workspace, head_branch), worktree_of(workspace, head_branch)
    if not path.exists() or not (worktree.path / ".git").exists():
        return False
    state = load(path)
    return state.worktree_ready and bool(
        state.resolved
        or set(unmerged_paths(worktree)) != set(state.unmerged)
        or _untracked(worktree)
        or tree_with(worktree, _unstaged(worktree)) != state.stop_tree
    )


def unmerged_paths(worktree: Worktree) -> list[str]:
    rows = worktree.paths("ls-files", "-z", "--unmerged")
    return list(dict.fromkeys(row.partition("\t")[2] for row in rows))


def _unstaged(worktree: Worktree) -> list[str]:
    changed = worktree.paths("diff", "-z", "--name-only", "--no-renames", "--ignore-submodules")
    return list(dict.fromkeys([*changed, *unmerged_paths(worktree)]))


def _untracked(worktree: Worktree) -> list[str]:
    return worktree.paths("ls-files", "-z", "--others", "--exclude-standard", "--directory")


def tree_with(worktree: Worktree, paths: list[str]) -> str:
    """The tree of what is staged, and of `paths` as they are on disk. The index stays as it is."""
    admin_dir = worktree.admin_dir
    assert admin_dir
    index = shutil.copy2(admin_dir / "index", admin_dir / f"index-{os.getpid()}")
    env = {"GIT_INDEX_FILE": str(index)}
    try:
        listing = os.fsencode("".join(f"{path}\0" for path in paths))
        worktree.run("update-index", "--add", "--remove", "-z", "--stdin", input=listing, env=env)
        return worktree.run("write-tree", env=env)
    finally:
        os.unlink(index)


def resolution(workspace: Workspace, state: PausedPick) -> str:
    """The tree that the person made: what they staged, and the conflicted files as they stand."""
    from backport.check.markers import marker_lines

    repo = workspace.repo
    worktree = worktree_of(workspace, state.head_branch)
    git = f"git -C {shlex.quote(str(worktree.path))}"
    unstaged = _unstaged(worktree)
    tree = repo.tree(tree_with(worktree, [path for path in unstaged if path in state.unmerged]))
    stop = repo.tree(state.stop_tree)
    sides = (repo.tree(state.base), repo.tree(state.stopped_at))
    for path in state.unmerged:
        lines = marker_lines(tree.read(path) or b"")
        # Some files, such as a manual on merging, hold marker lines of their own.
        if len(lines) > max(len(marker_lines(side.read(path) or b"")) for side in sides):
            raise UnresolvedError(
                f"{path}:{lines[0]} still has a conflict marker.",
                f"Resolve it in {worktree.path}, and continue again.",
            )
    for path in unmerged_paths(worktree):
        if tree.entry(path) == stop.entry(path):
            raise UnresolvedError(
                f"{path} is not resolved.",
                f"To keep it as it is: {git} add -- {shlex.quote(path)}\n"
                f"To remove it: {git} rm -- {shlex.quote(path)}",
            )
    if others := [path for path in unstaged if path not in state.unmerged]:
        raise UnresolvedError(
            f"{', '.join(others)} changed, but had no conflict and is not staged.",
            f"To carry the change: {git} add -- {shlex.join(others)}\n"
            f"To drop it: {git} restore -- {shlex.join(others)}",
        )
    return tree.id


def release(workspace: Workspace, head_branch: str, *, resumed: bool) -> list[str]:
    """Clear the pause of a pick that is now finished. Gives notes on what was kept."""
    path, worktree = state_file(workspace, head_branch), worktree_of(workspace, head_branch)
    if not path.exists():
        return []
    if not resumed and _holds_work(workspace, head_branch):
        return [f"Your work in {worktree.path} was not used. `backport pick --abort` drops it."]
    untracked = _untracked(worktree) if (worktree.path / ".git").exists() else []
    kept = workspace.state_dir / "left-out" / worktree.path.name
    if untracked:
        shutil.rmtree(kept, ignore_errors=True)
    for name in untracked:
        (kept / name).parent.mkdir(parents=True, exist_ok=True)
        (worktree.path / name).rename(kept / name)
    remove(workspace, path)
    return [f"Files that were never staged are left out, and kept in {kept}."] if untracked else []


def remove(workspace: Workspace, path: Path) -> None:
    """Needs nothing from the state file, so it works on a damaged one."""
    worktree = Worktree(workspace.repo, path.with_suffix(""))
    ref = _keeper_ref(worktree)
    (workspace.repo.git_dir / f"{ref}.lock").unlink(missing_ok=True)
    workspace.repo.run("update-ref", "-d", ref)
    # With the link gone first, a kill cannot leave half a worktree that looks like a resolution.
    (worktree.path / ".git").unlink(missing_ok=True)
    worktree.remove()
    path.unlink(missing_ok=True)

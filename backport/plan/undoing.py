"""Finds the source's commits that exactly undo each other: a change, its revert, its reland."""

from collections import defaultdict
from collections.abc import Sequence

from backport.git import Repo
from backport.git.diff import FileDiff
from backport.git.history import Logged, changes
from backport.plan import messages

_MOST_COMPARED = 200
"""For one set of files."""


def chains_in(repo: Repo, commits: Sequence[Logged]) -> list[list[Logged]]:
    """In each chain, every commit undoes the one before it. `commits` are oldest first."""
    by_paths: dict[tuple[str, ...], list[tuple[Logged, list[FileDiff]]]] = defaultdict(list)
    listings = changes(repo, [commit.sha for commit in commits], hunks=False)
    first_names: dict[str, str] = {}
    names: dict[str, list[str]] = {}
    for commit, (_, files) in zip(commits, listings, strict=True):
        # A file may have moved between a change and its revert.
        own = [first_names.get(f.path, f.path) if f.old and f.new else f.path for f in files]
        names[commit.sha] = own
        by_paths[tuple(sorted(own))].append((commit, files))
        first_names |= {new: first_names.get(old, old) for new, old in _moves(files).items()}
    suspects = [
        commit
        for paths, group in by_paths.items()
        if paths and len(group) > 1 and _may_have_a_revert(group)
        for commit, _ in group[-_MOST_COMPARED:]
    ]
    chains: list[list[Logged]] = []
    open_ends: dict[int, list[Logged]] = {}
    patches = changes(repo, [commit.sha for commit in suspects])
    for commit, (_, files) in zip(suspects, patches, strict=True):
        named = list(zip(names[commit.sha], files, strict=True))
        chain = open_ends.pop(_edit(named, backwards=True), None)
        if not (chain and repo.is_ancestor(chain[-1].sha, commit.sha)):
            chains.append(chain := [])
        chain.append(commit)
        open_ends[_edit(named)] = chain
    return [chain for chain in chains if len(chain) > 1]


def _may_have_a_revert(group: Sequence[tuple[Logged, list[FileDiff]]]) -> bool:
    """A quick test, which needs no patch: a commit says so, or brings back earlier files."""
    seen: set[tuple[object, ...]] = set()
    for commit, files in group:
        if messages.may_be_revert(commit) or tuple(file.new for file in files) in seen:
            return True
        seen.add(tuple(file.old for file in files))
    return False


def _moves(files: Sequence[FileDiff]) -> dict[str, str]:
    """Return the old path of each file that moved unchanged."""
    removed = {file.old: file.path for file in files if not file.new}
    return {file.path: removed[file.new] for file in files if not file.old and file.new in removed}


def _edit(files: Sequence[tuple[str, FileDiff]], backwards: bool = False) -> int:
    step = -1 if backwards else 1
    return hash(
        frozenset(
            (
                name,
                (file.old and file.old.mode, file.new and file.new.mode)[::step],
                *((tuple(each.removed), tuple(each.added))[::step] for each in file.hunks),
            )
            if file.hunks
            else (name, (file.old, file.new)[::step])
            for name, file in files
        )
    )

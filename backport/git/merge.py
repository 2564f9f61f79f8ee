"""git's own three-way merges, run in the object store and a scratch folder."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from posixpath import dirname

from msgspec import Struct
from msgspec.structs import replace

from backport.git.commands import Finished
from backport.git.diff import changed_files, rename_stand_ins
from backport.git.failures import failure
from backport.git.objects import Entry
from backport.git.repo import Repo, Tree
from backport.memory import remembered
from backport.model import TreeId
from backport.temporary import temporary_folder

# Fixed, so that scratch commits need no identity and repeat from run to run.
_SCRATCH_IDENTITY = {
    f"GIT_{who}_{key}": value
    for who in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "backport"), ("EMAIL", "backport@invalid"), ("DATE", "@0 +0000"))
}
_ATTRIBUTES = ".gitattributes"
_BUILT_IN_DRIVERS = {"binary", "union"}
_MOST_CONFLICTS_COUNTED = 127


class Unmerged(Struct, frozen=True):
    """A conflicted path, with its three index stages."""

    path: str
    base: Entry | None
    target: Entry | None
    source: Entry | None


class Merge(Struct, frozen=True):
    tree: TreeId
    """Conflicted files hold markers."""
    unmerged: tuple[Unmerged, ...]
    clean: bool
    """False also for the few conflicts, such as a split folder, that leave no path unmerged."""
    label: str = ""
    """What follows `<<<<<<<` in this merge's markers. No file holds it by chance."""
    drivers: Mapping[str, str] = {}
    """The merge driver of each path that was not merged as plain text."""


@remembered(32, lasting=True)
def scratch_commit(repo: Repo, tree: str, *parents: str) -> str:
    """Write a commit that is only needed for a computation. No ref will point to it."""
    links = [word for parent in parents for word in ("-p", parent)]
    return repo.text("commit-tree", *links, tree, env=repo.isolation.offline | _SCRATCH_IDENTITY)


def merge_trees(
    repo: Repo, base: TreeId, target: TreeId, source: TreeId, style: str = "diff3"
) -> Merge:
    """Merge three trees as `git cherry-pick` does in a checkout of `target`."""
    if target in (base, source):
        return Merge(source, (), clean=True)
    if repo.promisor:
        return _merge_in_partial_clone(repo, [base, target, source], style)
    return _merge(repo, base, target, source, style)


def _merge_in_partial_clone(repo: Repo, ids: list[TreeId], style: str) -> Merge:
    """Merge without the files that only the target added or removed, where the clone lacks them."""
    base, target, source = trees = [repo.tree(each) for each in ids]
    picked = changed_files(repo, base.id, source.id)
    entries = [tree.entry(file.path) for file in picked for tree in trees]
    assert repo.promisor
    repo.promisor.fetch(entry.id for entry in entries if entry and entry.kind == "blob")
    # git looks for the target's renames only if a file or folder of the pick is gone there.
    places = (file.path if file.old else dirname(file.path) for file in picked)
    if all(place in target or place not in base for place in places):
        return _merge(repo, base.id, target.id, source.id, style)
    removed, added = (
        {path: entry for path, entry in side.items() if source.entry(path) == base.entry(path)}
        for side in rename_stand_ins(repo, base.id, target.id)
    )
    edits = zip(ids, (removed, added, removed), strict=True)
    old, ours, theirs = (repo.edit_tree(tree, each) for tree, each in edits)
    merge = _merge(repo, old, ours, theirs, style)
    merged, unmerged = repo.tree(merge.tree), {each.path for each in merge.unmerged}
    stand_ins = {*removed.values(), *added.values()}
    if any(merged.entry(path) != entry or path in unmerged for path, entry in added.items()) or any(
        each.base in stand_ins or each.source in stand_ins for each in merge.unmerged
    ):  # The merge did something to one of them, so it needs the real files.
        return _merge(repo, base.id, target.id, source.id, style)
    real = {path: target.entry(path) for path in added}
    return replace(merge, tree=repo.edit_tree(merge.tree, real))


def _merge(repo: Repo, base: TreeId, target: TreeId, source: TreeId, style: str) -> Merge:
    # `merge-tree --merge-base` needs git 2.40, so give both sides the base as their only parent.
    root = scratch_commit(repo, base)
    sides = [scratch_commit(repo, tree, root) for tree in (target, source)]
    paths = list(_changed_on_both(repo, base, target, source))
    with temporary_folder() as folder:
        drivers = _write_attributes(str(folder), repo.tree(target), repo.tree(source), paths)
        settings = [f"merge.conflictStyle={style}", *_driver_settings(repo, {*drivers.values()})]
        options = [word for setting in settings for word in ("-c", setting)]
        merge = ("merge-tree", "--write-tree", "-z", "--no-messages", *sides)
        done = _run_in(repo, str(folder), *options, *merge)
    tree, *rows = os.fsdecode(done.out).split("\0")
    # A driver's own output comes first.
    tree = tree[-len(target) :]
    # A bad revision exits 1 just like a conflict, but prints no tree.
    if done.code not in (0, 1) or not re.fullmatch("[0-9a-f]{40,}", tree):
        raise failure("merge-tree", done.err)
    stages: dict[str, list[Entry | None]] = {}
    for row in filter(None, rows):
        about, _, path = row.partition("\t")
        mode, object_id, stage = about.split()
        stages.setdefault(path, [None] * 3)[int(stage) - 1] = Entry(mode, object_id)
    unmerged = tuple(Unmerged(path, *entries) for path, entries in stages.items())
    return Merge(TreeId(tree), unmerged, done.code == 0, sides[0], drivers)


def merge_texts(repo: Repo, base: bytes, target: bytes, source: bytes, label: str) -> bytes:
    """Merge three versions of a text. Conflicts get markers that start with `label`."""
    if base == source or target == source:
        return target
    with temporary_folder() as folder:
        files = [Path(folder, name) for name in ("target", "base", "source")]
        for file, content in zip(files, (target, base, source), strict=True):
            file.write_bytes(content)
        done = repo.attempt("merge-file", "-p", "--diff3", *["-L", label] * 3, *map(str, files))
    if not 0 <= done.code <= _MOST_CONFLICTS_COUNTED:
        raise failure("merge-file", done.err)
    return done.out


def _changed_on_both(
    repo: Repo, base: str, target: str, source: str, prefix: str = ""
) -> Iterator[str]:
    """The source's changed paths that the target changed too. A folder stands for its files."""
    ours, theirs = repo.folder(target), repo.folder(source)
    for name, old in repo.folder(base).items():
        one, other = ours.get(name), theirs.get(name)
        if old in (one, other) or (one and one == other):
            continue
        if old.is_folder and one and one.is_folder and other and other.is_folder:
            yield from _changed_on_both(repo, old.id, one.id, other.id, f"{prefix}{name}/")
        else:
            yield prefix + name
    for name in (ours.keys() & theirs.keys()) - repo.folder(base).keys():
        if ours[name] != theirs[name]:
            yield prefix + name


def _run_in(repo: Repo, folder: str, *args: str, input: bytes = b"") -> Finished:
    """Run git with a scratch folder, which holds only attributes, as its work tree.

    git reads attributes from the work tree and runs merge drivers there. The user's checkout is
    on some other branch, or absent, and must not get a driver's temporary files.
    """
    no_index = {"GIT_INDEX_FILE": os.path.join(folder, ".git-no-index")}
    return repo.attempt("-C", folder, "--work-tree=.", *args, input=input, env=no_index)


def _write_attributes(folder: str, target: Tree, source: Tree, paths: list[str]) -> dict[str, str]:
    """Write the target's attributes for these paths, and return the drivers they choose."""
    entries = (tree.entry(path) for path in paths for tree in (target, source))
    if all(entry and not entry.is_folder for entry in entries):
        parts = [path.split("/") for path in paths]
        names = {"/".join([*p[:depth], _ATTRIBUTES]) for p in parts for depth in range(len(p))}
    else:
        # A file that was renamed is merged under its new name, which could be anywhere.
        paths = list(target.files | source.files)
        names = {path for path in paths if path.rpartition("/")[2] == _ATTRIBUTES}
    for name in names:
        if ".." not in name.split("/") and (content := target.read(name)):
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
    if not os.listdir(folder):
        return {}
    listing = os.fsencode("".join(f"{path}\0" for path in paths))
    answer = _run_in(target.repo, folder, "check-attr", "-z", "--stdin", "merge", input=listing)
    fields = os.fsdecode(answer.out).split("\0")
    special = {"set": "text", "unset": "binary", "unspecified": "text"}
    drivers = zip(fields[::3], (special.get(value, value) for value in fields[2::3]), strict=False)
    return {path: driver for path, driver in drivers if driver != "text"}


def _driver_settings(repo: Repo, names: set[str]) -> Iterator[str]:
    """These drivers of the user's, with the scripts that they name found in the user's checkout."""

    def with_full_path(word: re.Match[str]) -> str:
        named = "/" in word[0] or "." in word[0]
        if named and repo.root and os.path.isfile(script := repo.root / word[0]):
            return shlex.quote(str(script))
        return word[0]

    for key in (f"merge.{name}.driver" for name in sorted(names - _BUILT_IN_DRIVERS)):
        if command := repo.config(key):
            command = re.sub(r"(?<!\S)[\w.][\w./-]*(?!\S)", with_full_path, command)
            yield f"{key}={repo.isolation.outside(command)}"

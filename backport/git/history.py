"""Messages and patches of many commits, in few git calls and whatever the user's log settings."""

import os
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from backport.git.commands import input_lines
from backport.git.diff import (
    LARGE_AS_BINARY,
    PATCH_FLAGS,
    FileDiff,
    parse_listing,
    require_blobs,
    with_hunks,
)
from backport.git.objects import Commit, subject_of
from backport.git.repo import Repo
from backport.limits import BINARY_SUFFIXES
from backport.model import CommitId

# Limits the patch text that is held at once.
_PATCHES_PER_CALL = 200
_LISTINGS_PER_CALL = 1500
_MOST_PATHSPECS = 200


class Logged(Struct, frozen=True):
    sha: CommitId
    parents: tuple[CommitId, ...]
    message: str

    @property
    def subject(self) -> str:
        return subject_of(self.message)

    @property
    def is_merge(self) -> bool:
        return len(self.parents) > 1


def logged(commit: Commit) -> Logged:
    return Logged(commit.sha, commit.parents, commit.text.replace("\r", "").strip())


def log(repo: Repo, *arguments: str, paths: Sequence[str] = ()) -> list[Logged]:
    """The commits that these `git rev-list` arguments choose, parents before children."""
    if paths:
        fetch_trees(repo, *arguments)
    order = ("--topo-order", "--reverse")
    output = ("--encoding=UTF-8", "--no-commit-header", "--format=%x00%H %P%n%B")
    raw = repo.run("rev-list", *order, *output, *arguments, "--", *_pathspecs(paths))
    commits = []
    for record in raw.decode(errors="replace").split("\0")[1:]:
        ids, _, message = record.partition("\n")
        sha, *parents = map(CommitId, ids.split())
        commits.append(Logged(sha, tuple(parents), message.replace("\r", "").strip()))
    return commits


def changes(
    repo: Repo,
    shas: Sequence[str],
    paths: Sequence[str] = (),
    *,
    hunks: bool = True,
    merges: bool = False,
) -> Iterator[tuple[str, list[FileDiff]]]:
    """Each commit with the files that it changes. Renames are not found.

    A merge has none or, with `merges`, those in which it differs from its first parent.
    """
    more = ["--diff-merges=first-parent"] if merges else []
    if shas and repo.promisor and repo.promisor.lacks_trees:
        commits = [repo.commit(sha) for sha in shas]
        commits += [repo.commit(parent) for commit in commits for parent in commit.parents]
        repo.promisor.fetch(commit.tree for commit in commits)
    if not (hunks and repo.promisor):
        yield from _changes(repo, shas, paths, hunks, more)
        return
    # A binary file has no hunks, so it need not be fetched.
    listed = list(_changes(repo, shas, paths, False, more))
    require_blobs(repo, (f for _, files in listed for f in files if not _is_binary(f)))
    patches = _changes(repo, shas, paths, True, more, without=BINARY_SUFFIXES)
    for (sha, files), (_, texts) in zip(listed, patches, strict=True):
        by_path = {file.path: file for file in texts}
        yield sha, [by_path.get(file.path, file) for file in files]


def fetch_trees(repo: Repo, *arguments: str) -> None:
    """In a treeless clone, fetch the trees of the commits that `git rev-list` would walk."""
    if repo.promisor and repo.promisor.lacks_trees:
        span = [each for each in arguments if not each.startswith("-")]
        trees = repo.text("rev-list", "--boundary", "--no-commit-header", "--format=%T", *span)
        repo.promisor.fetch(trees.split())


def _is_binary(file: FileDiff) -> bool:
    return file.path.endswith(BINARY_SUFFIXES)


def _changes(
    repo: Repo,
    shas: Sequence[str],
    paths: Sequence[str],
    hunks: bool,
    more: Sequence[str],
    without: Sequence[str] = (),
) -> Iterator[tuple[str, list[FileDiff]]]:
    specs = [*_pathspecs(paths), *(f":(top,exclude)*{suffix}" for suffix in without)]
    flags = ["--stdin", "--always", "--root", "-r", "-z", "--raw", "--no-renames"]
    flags += ["--ignore-submodules=none", *more]
    if hunks:
        flags += PATCH_FLAGS
    wanted = set(paths)
    size = _PATCHES_PER_CALL if hunks else _LISTINGS_PER_CALL
    for batch, raw in _diff_tree(repo, [*flags, "--", *specs], shas, size):
        start = 0
        for sha, following in zip(batch, [*batch[1:], None], strict=True):
            start += len(sha) + 1
            end = raw.index(following.encode() + b"\0", start) if following else len(raw)
            files, patch = parse_listing(raw[start:end])
            files = with_hunks(files, patch) if hunks else files
            yield sha, [file for file in files if file.path in wanted] if wanted else files
            start = end


def merges_with_changes(repo: Repo, merges: Sequence[str]) -> list[str]:
    """The merges that hold lines which none of their parents has."""
    flags = ["--stdin", "--cc", "-U0", "--no-ext-diff", "--no-textconv"]
    patches = repo.run("diff-tree", *flags, input=input_lines(merges))
    return list(map(os.fsdecode, re.findall(rb"(?m)^([0-9a-f]{40,64})\n+diff --cc ", patches)))


def brought_by_merges(commits: Sequence[Logged]) -> dict[CommitId, list[Logged]]:
    """Map each merge on the first-parent line of a log to the commits that it brought."""
    waiting = {commit.sha: commit for commit in commits}
    mainline = []
    sha = commits[-1].sha if commits else CommitId("")
    while commit := waiting.pop(sha, None):
        mainline.append(commit)
        sha = commit.parents[0] if commit.parents else CommitId("")
    brought: dict[CommitId, list[Logged]] = {}
    for merge in reversed(mainline):
        queue = list(merge.parents[1:])
        while queue:
            if commit := waiting.pop(queue.pop(), None):
                queue += commit.parents
                brought.setdefault(merge.sha, []).append(commit)
    return brought


def has_older_version(repo: Repo, commit: str, path: str, lines: range, stop: str) -> bool:
    """Whether these lines grew, through edits and renames, from lines that `stop` has."""
    follow = f"-L{lines.start},{lines.stop - 1}:{path}"
    done = repo.attempt("log", "-M", "--format=%x00", follow, commit, f"^{stop}")
    oldest = done.out.rpartition(b"\0")[2]
    return bool(done.code) or not re.search(rb"(?m)^@@ -\d+,0 ", oldest)


def patch_ids(repo: Repo, shas: Sequence[str]) -> dict[str, str]:
    """`git patch-id` of each commit that changes anything."""
    if repo.promisor:
        require_blobs(repo, (f for _, files in changes(repo, shas, hunks=False) for f in files))
    found = {}
    flags = ["--stdin", "--root", "-p", "--full-index", "--no-ext-diff", "--no-textconv"]
    for _, patches in _diff_tree(repo, flags, shas, _PATCHES_PER_CALL):
        for row in repo.text("patch-id", "--stable", input=patches).splitlines():
            patch_id, sha = row.split()
            found[sha] = patch_id
    return found


def blame(
    repo: Repo, commit: str, path: str, lines: Sequence[range], stop: Sequence[str]
) -> set[str]:
    """The commits that last changed these lines, ignoring whitespace, back to those in `stop`."""
    ranges = [f"-L{span.start},{span.stop - 1}" for span in lines]
    flags = ["--incremental", "-w"]
    out = repo.run("blame", *flags, *ranges, commit, *(f"^{sha}" for sha in stop), "--", path)
    return set(map(os.fsdecode, re.findall(rb"(?m)^([0-9a-f]{40,64}) \d+ \d+ \d+$", out)))


def _diff_tree(
    repo: Repo, arguments: list[str], shas: Sequence[str], size: int
) -> Iterator[tuple[Sequence[str], bytes]]:
    """Each batch of commits with its output. git works on the next while the caller reads one."""

    def run(batch: Sequence[str]) -> tuple[Sequence[str], bytes]:
        return batch, repo.run(*LARGE_AS_BINARY, "diff-tree", *arguments, input=input_lines(batch))

    batches = [shas[first : first + size] for first in range(0, len(shas), size)]
    if len(batches) < 2:
        yield from map(run, batches)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(2) as pool:
        pending = pool.submit(run, batches[0])
        for batch in batches[1:]:
            current, pending = pending, pool.submit(run, batch)
            yield current.result()
        yield pending.result()


def _pathspecs(paths: Sequence[str]) -> list[str]:
    """Pathspecs for these paths, or for their folders if so many would overflow or slow git."""
    depth = max((path.count("/") for path in paths), default=0)
    while len(paths) > _MOST_PATHSPECS:
        paths = sorted({"/".join(path.split("/")[:depth]) for path in paths})
        depth -= 1
    return [] if "" in paths else [f":(top,literal){path}" for path in paths]

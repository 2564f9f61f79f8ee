"""Lets git search for renames in a partial clone, without the large files that it lacks."""

from collections.abc import Sequence
from posixpath import splitext

from backport.git.objects import Entry
from backport.git.repo import Repo
from backport.limits import BINARY_SUFFIXES

Files = dict[str, Entry]


def stand_ins(repo: Repo, removed: Files, added: Files) -> Sequence[Files]:
    """Fetch what git needs to pair these files. Return small files to put in place of the rest.

    A binary file is compared only with its own kind. One that cannot be fetched is recorded.
    """
    promisor = repo.promisor
    if not (promisor and removed and added):
        return {}, {}
    kinds = [{splitext(path)[1] for path in side} for side in (removed, added)]
    alone = tuple((kinds[0] ^ kinds[1]).intersection(BINARY_SUFFIXES))
    files = [(path, entry.id) for side in (removed, added) for path, entry in side.items()]
    refused = promisor.fetch(blob for path, blob in files if not path.endswith(alone))
    promisor.not_searched.update(path for path, blob in files if blob in refused)
    absent = set(promisor.absent(blob for _, blob in files))

    def replaced(side: Files, content: bytes) -> Files:
        paths = [path for path, entry in side.items() if entry.id in absent]
        blob = repo.write_blob(content) if paths else ""
        return {path: Entry(side[path].mode, blob) for path in paths}

    # They are like no other file, and not like each other.
    return replaced(removed, b"\0a removed file"), replaced(added, b"\0an added file")

"""Fetches the objects that a partial clone lacks, many in one request.

git would fetch most of them one by one, and without our credentials.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from posixpath import splitext
from typing import Protocol

from backport.errors import GitError
from backport.git.batch import Batch
from backport.git.failures import CANNOT_COMPLETE
from backport.git.isolation import Settings
from backport.git.objects import Entry
from backport.limits import BINARY_SUFFIXES
from backport.phrases import some

FETCH = (
    *("fetch", "--quiet", "--stdin", "--no-tags", "--no-prune", "--no-write-fetch-head"),
    *("--refmap=", "--no-auto-maintenance", "--no-recurse-submodules"),
)
"""A fetch that moves no ref and does no other work."""
# They must fit in a pipe, or git and we would each wait for the other to read.
_CHECKS_AT_ONCE = 200
_MOST_REFUSED = 5
_MOST_SINGLE_FETCHES = 2
_IS_TRUE = ("true", "yes", "on", "1")


class _Tree(Protocol):
    @property
    def files(self) -> dict[str, Entry]: ...


def promisors_in(settings: Settings) -> list[str]:
    """Name the remotes that have what the clone lacks. A full clone has none."""
    names = [
        key.removeprefix("remote.").removesuffix(".promisor")
        for key, value in dict(settings).items()
        if re.fullmatch(r"remote\..+\.promisor", key) and value.lower() in _IS_TRUE
    ]
    names += [value for key, value in settings if key == "extensions.partialclone"]
    return list(dict.fromkeys(names))


class Promisor:
    def __init__(
        self, settings: Settings, checker: Batch, run: Callable[[Sequence[str], bytes], str | None]
    ) -> None:
        """`checker` says whether objects are here. `run` runs git and returns why it failed."""
        self._remotes, self._checker, self._run = promisors_in(settings), checker, run
        filters = (value for key, value in settings if key.endswith(".partialclonefilter"))
        self.lacks_trees = not all(each.startswith("blob:") for each in filters)
        self._present: set[str] = set()
        self._refused: dict[str, str] = {}
        """Why an object could not be fetched. It is not asked for again."""
        self._fetched_alone: list[str] = []
        """The suffix of each file that was read before anything had fetched it."""
        self.places: dict[str, tuple[_Tree, str]] = {}
        """The tree and path at which an object was last looked up."""
        self.not_searched: set[str] = set()
        """The files that a search for renames had to do without."""

    def absent(self, ids: Iterable[str]) -> list[str]:
        unknown = [each for each in dict.fromkeys(ids) if each not in self._present]
        for first in range(0, len(unknown), _CHECKS_AT_ONCE):
            batch = unknown[first : first + _CHECKS_AT_ONCE]
            self._checker.send("".join(f"{each}\n" for each in batch).encode())
            self._present.update(
                each for each in batch if self._checker.read_line() == f"{each}\n".encode()
            )
        return [each for each in unknown if each not in self._present]

    def fetch(self, ids: Iterable[str]) -> set[str]:
        """Fetch those of the objects that are absent, and return those that still are."""
        absent = self.absent(ids)
        wanted, reasons = [each for each in absent if each not in self._refused], {}
        for remote in self._remotes:
            if wanted:
                reasons = self._fetch_from(remote, wanted)
                wanted = self.absent(wanted)
        self._refused |= {each: reasons.get(each, "It was not sent.") for each in wanted}
        return self._refused.keys() & absent

    def require(self, files: dict[str, str]) -> None:
        """Fetch these objects, each given with its name for people, or raise."""
        if absent := sorted(self.fetch(files)):
            names = some([files[each] for each in absent])
            reason = self._refused[absent[0]].partition("\n")[0].removeprefix("fatal: ")
            raise GitError(
                f"Your clone lacks {names}, and the fetch failed: {reason}", CANNOT_COMPLETE
            )

    def require_one(self, object_id: str) -> None:
        """Fetch an object that is about to be read, or raise.

        Following imports reads file after file. So after the first few, the tree's other files of
        the same kinds come along.
        """
        if not self.absent([object_id]):
            return
        tree, path = self.places.get(object_id, (None, ""))
        suffix = splitext(path)[1]
        if tree and suffix and suffix not in BINARY_SUFFIXES:
            self._fetched_alone.append(suffix)
            if len(self._fetched_alone) > _MOST_SINGLE_FETCHES:
                kinds = tuple(set(self._fetched_alone))
                self.fetch(e.id for p, e in tree.files.items() if e.is_file and p.endswith(kinds))
        self.require({object_id: self.name_of(object_id)})

    def name_of(self, object_id: str) -> str:
        return self.places.get(object_id, (None, ""))[1] or f"object {object_id}"

    def _fetch_from(self, remote: str, wanted: list[str]) -> dict[str, str]:
        """Return why objects were not sent. One that the remote refuses fails a whole request."""
        command = ("-c", "fetch.negotiationAlgorithm=noop", *FETCH, "--filter=blob:none", "--")
        reasons: dict[str, str] = {}
        for _ in range(_MOST_REFUSED):
            reason = self._run((*command, remote), "".join(f"{w}\n" for w in wanted).encode())
            if reason is None:
                break
            reasons |= dict.fromkeys(wanted, reason)
            named = set(re.findall(r"[0-9a-f]{40,64}", reason))
            others = [each for each in wanted if each not in named]
            if len(others) in (0, len(wanted)):
                break
            wanted = others
        return reasons

    def stop(self) -> None:
        self._checker.stop()

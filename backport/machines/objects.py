"""Keeps a copy of some commits on another machine. Only the objects that it lacks are sent.

The copy has the files of the commits that are built, and of their submodules. Of their history it
has only the commits and tags, which is enough for `git describe`.
"""

import json
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from backport import cache, store
from backport.build.absent_files import absent_data
from backport.build.builder import checkout_in
from backport.corners import Corners
from backport.git import Repo
from backport.git.checkout import object_format
from backport.git.commands import input_lines
from backport.git.objects import SUBMODULE_MODE
from backport.git.submodules import fill_submodules, submodules_of
from backport.locks import file_name, write_atomically
from backport.progress import Progress

_MOST_REMEMBERED = 500
_CONFIG = """\
[core]
repositoryFormatVersion = 1
bare = true
[extensions]
preciousObjects = true
objectFormat = {}
"""


class Held(Struct, frozen=True):
    """What a copy has. It has each commit's history, and each tree's files."""

    commits: list[str] = []
    trees: list[str] = []
    submodules: list[str] = []
    tags: dict[str, str] = {}


class Shipment(Struct, frozen=True):
    """What a pack adds."""

    adds: Held
    shallow: str
    skipped_submodules: list[str]


def pack_for(
    repo: Repo, corners: Corners, held: Held, progress: Progress
) -> tuple[Shipment, bytes]:
    four = (corners.base, corners.head, corners.source_parent, corners.source)
    built = [commit for commit in four if commit]
    commits = list(dict.fromkeys([*built, *corners.picked]))
    # A partial clone fetches its files now.
    is_whole = not [path for commit in commits for path in absent_data(repo, commit)]
    trees: list[str] = [
        *(repo.commit(each).tree for each in commits),
        *(old for old, _ in corners.changes),
    ]
    if repo.promisor:
        repo.promisor.fetch(e.id for t in trees for e in repo.tree(t).files.values() if e.is_file)
    with cache.entry("builds", file_name("submodules", repo.git_dir), "", progress) as slot:
        source = _Objects(repo)
        submodules = sorted(source.with_submodules(built, held.submodules, slot))
        trees += [source.run("rev-parse", f"{each}^{{tree}}")[0] for each in submodules]
        merged = (f"--merged={commit}" for commit in built)
        rows = repo.text("for-each-ref", "--format=%(refname) %(objectname)", *merged, "refs/tags")
        pairs = (row.split() for row in rows.splitlines())
        tags = {name: tag for name, tag in pairs if held.tags.get(name) != tag}
        wanted = [
            *source.beyond(commits, held.commits),
            *source.beyond(trees, held.trees, "--objects", "--no-object-names"),
            *submodules,
            *tags.values(),
        ]
        pack = repo.run("pack-objects", "--stdout", "-q", input=input_lines(wanted), env=source.env)
    shallow = repo.git_dir / "shallow"
    skipped = {s.name for commit in built for s in submodules_of(repo, commit) if s.is_skipped}
    adds = Held(list(commits), list(trees) if is_whole else [], submodules, tags)
    return Shipment(adds, shallow.read_text() if shallow.exists() else "", sorted(skipped)), pack


class _Objects:
    """The objects of a repository and of its submodules, with nothing fetched on the way."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._folders: list[Path] = []

    @property
    def env(self) -> dict[str, str]:
        quoted = (json.dumps(str(folder), ensure_ascii=False) for folder in self._folders)
        others = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": os.pathsep.join(quoted)}
        return self._repo.isolation.offline | others

    def run(self, *args: str, lines: Iterable[str] = ()) -> list[str]:
        return self._repo.text(*args, input=input_lines(lines), env=self.env).splitlines()

    def present(self, ids: Iterable[str]) -> list[str]:
        rows = self.run("cat-file", "--batch-check=%(objectname)", "--buffer", lines=ids)
        return [row for row in rows if " " not in row]

    def beyond(self, wanted: Iterable[str], held: Iterable[str], *options: str) -> list[str]:
        lines = [*wanted, *(f"^{each}" for each in self.present(held))]
        return self.present(
            self.run("rev-list", "--stdin", "--missing=allow-any", *options, lines=lines)
        )

    def with_submodules(
        self, commits: Iterable[str], held: Collection[str], slot: Path
    ) -> set[str]:
        """Find the commits of the submodules that are not `held`, and make them readable."""
        found: set[str] = set()
        for commit in commits:
            own = {each.commit for each in submodules_of(self._repo, commit) if not each.is_skipped}
            if new := own.difference(held, found):
                checkout = checkout_in(self._repo, slot)
                self._folders += fill_submodules(checkout, commit, slot / "submodules")
                found.update(self._with_inner(new))
        return found

    def _with_inner(self, commits: Iterable[str]) -> Iterator[str]:
        for commit in self.present(commits):
            yield commit
            rows = self.run("ls-tree", "-r", commit)
            inner = [row.split()[2] for row in rows if row.startswith(SUBMODULE_MODE)]
            yield from self._with_inner(inner)


class Copy:
    """The repository on the other machine. Its caller holds a lock while it changes."""

    def __init__(self, folder: Path) -> None:
        self.git_dir, self._list = folder / "git", folder / "held.json"
        is_there = (self.git_dir / "HEAD").exists()
        self.held = (store.read(self._list, Held) if is_there else None) or Held()

    def add(self, shipment: Shipment, pack: bytes) -> None:
        old, new = self.held, shipment.adds
        for name in ("objects", "refs"):
            (self.git_dir / name).mkdir(parents=True, exist_ok=True)
        tags = old.tags | new.tags
        skipped = (
            f"[submodule {json.dumps(n)}]\nupdate = none\n" for n in shipment.skipped_submodules
        )
        files = {
            "config": _CONFIG.format(object_format(new.commits[0])) + "".join(skipped),
            "packed-refs": "".join(f"{tag} {name}\n" for name, tag in tags.items()),
            "HEAD": "ref: refs/heads/none\n",
            **({"shallow": shipment.shallow} if shipment.shallow else {}),
        }
        for name, text in files.items():
            write_atomically(self.git_dir / name, os.fsencode(text))
        with Repo.open(self.git_dir) as repo:
            repo.run("index-pack", "--stdin", input=pack)

        def newest(before: list[str], added: list[str]) -> list[str]:
            return list(dict.fromkeys([*added, *before]))[:_MOST_REMEMBERED]

        commits, trees = newest(old.commits, new.commits), newest(old.trees, new.trees)
        store.write(self._list, Held(commits, trees, newest(old.submodules, new.submodules), tags))

"""Trial picks, which say whether a guess about a prerequisite is right."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from backport.apply import Pick, Series, Stop, apply_series
from backport.check import check
from backport.git import Entry, Repo
from backport.git.diff import FileDiff, changed_files
from backport.git.merge import Unmerged
from backport.model import Finding, Resolve
from backport.plan.build_rules import unbuilt_sources

_REGION = re.compile(
    rb"^<{7,} [^\n]*\n(?P<target>.*?)^\|{7,}[^\n]*\n(?P<base>.*?)^={7,}\r?\n"
    rb"(?P<source>.*?)^>{7,} [^\n]*\n",
    re.M | re.S,
)


class OutOfTrials(Exception):
    """The search has used up its bound."""


@dataclass(frozen=True)
class Clash:
    """One pick's conflict in one file."""

    pick: Pick
    file: Unmerged
    path: str
    """The file's name on the source, where the target may have moved it from."""
    target_lines: tuple[bytes, ...]
    base_lines: tuple[bytes, ...]
    """The conflicting lines as the pick expects them."""


@dataclass(frozen=True)
class Outcome:
    clashes: list[Clash]
    tree: str
    """With the source's side of each conflict, so that the checks can still run."""


class Trials:
    """Remembers each result, so the last trial is also the pick itself."""

    def __init__(self, repo: Repo, base: str, resolve: Resolve) -> None:
        self.repo = repo
        self.base = base
        self.resolve = resolve
        self.allowance: int | None = None
        """How many more commits may be applied. None for no bound."""
        self._series: dict[object, Series] = {}
        self._findings: dict[tuple[str, str], list[Finding]] = {}
        self._files: dict[tuple[str, str | None], list[FileDiff]] = {}

    def series(self, picks: Sequence[Pick], forced: dict[str, str] | None = None) -> Series:
        forced = forced or {}
        key = (*((p.commit.sha, p.commit.tree) for p in picks), *forced.items())
        if key not in self._series:
            if self.allowance is not None and self.allowance <= 0:
                raise OutOfTrials
            series = apply_series(self.repo, picks, self.base, self.resolve, forced)
            self._series[key] = series
            if self.allowance is not None:
                self.allowance -= len(series.steps) + bool(series.stop)
        return self._series[key]

    def findings(self, picks: Sequence[Pick], tree: str) -> list[Finding]:
        before = self.repo.tree(self.base)
        if tree == before.id or not picks:
            return []
        key = (tree, picks[-1].commit.tree)
        if key not in self._findings:
            after, source = map(self.repo.tree, key)
            found = check(before, after, [source])
            self._findings[key] = found + unbuilt_sources(before, after, source)
        return self._findings[key]

    def push_through(self, picks: Sequence[Pick]) -> Outcome:
        """Apply every pick, noting conflicts and going on."""
        clashes: list[Clash] = []
        forced: dict[str, str] = {}
        while stop := (series := self.series(picks, forced)).stop:
            clashes += self._clashes(stop)
            edits = {file.path: self._source_side(stop, file) for file in stop.unmerged}
            tree = self.repo.edit_tree(stop.tree, edits)
            if stop.pick == picks[-1] or stop.pick.commit.sha in forced:
                return Outcome(clashes, tree)
            forced = forced | {stop.pick.commit.sha: tree}
        return Outcome(clashes, series.tree)

    def first_clash(self, picks: Sequence[Pick], path: str) -> Clash | None:
        """A quick trial of only what the picks do to one file."""
        narrowed = {}
        for pick in picks:
            files = self.files(pick)
            if ours := [file for file in files if path in (file.old_path, file.path)]:
                narrowed[pick.commit.sha] = pick if ours == files else self._narrow(pick, ours[0])
        stop = self.series(list(narrowed.values())).stop
        if not stop:
            return None
        whole = next(pick for pick in picks if pick.commit.sha == stop.pick.commit.sha)
        clashes = self._clashes(stop) or [Clash(whole, Unmerged(path, *[None] * 3), path, (), ())]
        return replace(clashes[0], pick=whole)

    def files(self, pick: Pick) -> list[FileDiff]:
        key = (pick.commit.sha, pick.parent)
        if key not in self._files:
            trees = pick.parent_tree(self.repo), self.repo.commit(pick.commit.sha).tree
            self._files[key] = changed_files(self.repo, *trees, renames=True)
        return self._files[key]

    def _narrow(self, pick: Pick, file: FileDiff) -> Pick:
        edits = {file.old_path: None} | {file.path: file.new}
        tree = self.repo.edit_tree(pick.parent_tree(self.repo), edits)
        return replace(pick, commit=replace(pick.commit, tree=tree))

    def _clashes(self, stop: Stop) -> list[Clash]:
        clashes = []
        files = self.files(stop.pick)
        for file in stop.unmerged:
            named = [f for f in files if file.path in (f.path, f.old_path)]
            named = named or [f for f in files if (f.old, f.new) == (file.base, file.source)]
            regions = list(_REGION.finditer(self.repo.tree(stop.tree).read(file.path) or b""))
            target, base = (
                tuple(line for region in regions for line in region[side].split(b"\n"))
                for side in ("target", "base")
            )
            path = named[0].old_path if named else file.path
            clashes.append(Clash(stop.pick, file, path, target, base))
        return clashes

    def _source_side(self, stop: Stop, file: Unmerged) -> Entry | None:
        if not (file.target and file.source):
            return None
        merged = self.repo.tree(stop.tree).read(file.path) or b""
        content, count = _REGION.subn(rb"\g<source>", merged)
        return Entry(file.source.mode, self.repo.write_blob(content)) if count else file.source

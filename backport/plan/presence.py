"""Decides whether the target has a source commit: wholly, in part or not at all."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from backport.diff.lines import with_words
from backport.errors import UsageError
from backport.git import Repo, Tree
from backport.git.history import Logged, changes, log, patch_ids
from backport.plan import messages
from backport.plan.content import Part, TargetContent, parts_of
from backport.plan.links import MAX_LINKS, Clue, Link, LinkIndex
from backport.source.ops.paths import facts_of

PresenceState = Literal["missing", "partial", "present"]

# A port may adapt some lines of a hunk, and a few of the commit, and still be whole.
_SHARE_OF_HUNK = 0.5
_SHARE_OF_COMMIT = 0.9
# With no port to point at, fewer lines than this may be alike by chance.
_LINES_FOR_PARTIAL = 3
_SHARE_FOR_PARTIAL = 0.25
_SHARE_FOR_PORTED = 0.75
_BATCH = 1000
_WORDING: dict[Clue, str] = {
    "trailer": "cherry-pick trailer in",
    "patch-id": "same patch id as",
    "pr-number": "same PR number as",
    "subject": "same subject as",
    "squash-body": "squash commit links it to",
    "content": "same lines as",
}


class Presence(Struct, frozen=True):
    state: PresenceState
    evidence: str
    clue: Clue | None = None
    ports: tuple[str, ...] = ()
    """The target's commits that carry it."""
    was_ported: bool = False
    """Someone has dealt with it, so to pick it again would mostly conflict."""
    files_removed: bool = False
    """The target removed all the files that it changes."""
    has_trace: bool = True
    """The evidence says more than that nothing was found."""


NO_TRACE = Presence("missing", "no trace on the target", has_trace=False)
NOWHERE = Presence("missing", "the target removed its files", files_removed=True)


class Ports:
    """What the target has of the source. The cost follows the commits that are asked about."""

    def __init__(self, repo: Repo, source: str, target: str) -> None:
        self.repo = repo
        self.source = source
        self.target = target
        self._port_parts: dict[str, list[Part]] = {}
        self._by_lines: dict[int, list[str]] = defaultdict(list)
        self._seen: dict[str, set[bytes]] = defaultdict(set)
        """The lines that linked source commits change, by path."""
        self._known: dict[str, Presence] = {}

    def judge(
        self, commits: Sequence[Logged], numbers: Mapping[str, int] | None = None
    ) -> dict[str, Presence]:
        """`numbers` holds the pull requests that the commits' own subjects do not tell."""
        new = [commit for commit in commits if commit.sha not in self._known]
        links: dict[str, list[Link]] = {}
        paths: dict[str, tuple[str, ...]] = {}
        listings = changes(self.repo, [commit.sha for commit in new], hunks=False)
        for commit, (sha, files) in zip(new, listings, strict=True):
            if not files:
                self._known[sha] = Presence("present", "it changes nothing", "content", (), True)
            elif all(self.content.has_removed(file.path) and file.new for file in files):
                self._known[sha] = NOWHERE
            else:
                self._known[sha], paths[sha] = NO_TRACE, tuple(file.path for file in files)
                number = (numbers or {}).get(sha) or messages.own_number(commit.subject)
                if found := self._index.links(commit, paths[sha], number):
                    links[sha] = found
        self._compare(list(links), links, paths)
        # Diffs are the cost. Most of the target's changes are now accounted for, and only the
        # rest can hold a commit that no message points to.
        unexplained = self._unexplained_paths() if len(paths) > len(links) else set()
        rest = [
            commit.sha
            for commit in new
            if commit.sha in paths and commit.sha not in links
            if self._may_be_there(commit, paths[commit.sha], unexplained)
        ]
        self._compare(rest, {}, paths)
        return {commit.sha: self._known[commit.sha] for commit in commits}

    def notes(self) -> list[str]:
        """The bounds that were hit by commits which then did not read as present."""
        cut = self._index.cut_short if self._known else ()
        count = sum(self._known[sha].state != "present" for sha in cut)
        note = (
            f"For {count} commits, only {MAX_LINKS} target commits with a like message were read."
        )
        return [note] if count else []

    @cached_property
    def content(self) -> TargetContent:
        own = {commit.sha for commit in self._own_commits}
        forks = {parent for commit in self._own_commits for parent in commit.parents} - own
        fork = min(forks) if len(forks) == 1 else self.repo.merge_base(self.source, self.target)
        if fork:
            return TargetContent(self.repo, fork, self.target)
        raise UsageError(
            "The source and the target share no history.", "Check the branches of -b and --from."
        )

    @cached_property
    def _own_commits(self) -> list[Logged]:
        return log(self.repo, self.target, f"^{self.source}")

    @cached_property
    def _index(self) -> LinkIndex:
        shas = [commit.sha for commit in self._own_commits if not commit.is_merge]
        listings = changes(self.repo, shas, hunks=False)
        paths = {sha: tuple(file.path for file in files) for sha, files in listings}
        return LinkIndex(self._own_commits, paths)

    def _unexplained_paths(self) -> set[str]:
        """The files in which the target changed lines that no linked commit changes."""
        paths = self._index.paths_but(set(self._port_parts))
        for parts in self._port_parts.values():
            paths.update(part.file.path for part in parts if not self._is_seen(part))
        return paths

    def _is_explained(self, port: str) -> bool:
        return port in self._port_parts and all(map(self._is_seen, self._port_parts[port]))

    def _is_seen(self, part: Part) -> bool:
        return self._seen[part.file.path].issuperset(_marks(part, True) or _marks(part, False))

    def _may_be_there(self, commit: Logged, paths: tuple[str, ...], unexplained: set[str]) -> bool:
        if not unexplained.isdisjoint(paths) and any(
            not self._is_explained(port.sha) for port in self._index.with_same_paths(paths)
        ):
            return True
        if not any(map(self.content.has_changed, paths)):
            return False
        code = [path for path in paths if facts_of(path).kind not in ("docs", "test")] or paths
        if not all(map(self.content.has_changed, code)):
            return False
        # A commit that brings a reverted change back equals the copy of its first try.
        return messages.is_revert(commit) or not unexplained.isdisjoint(
            map(self.content.path_of, code)
        )

    def _compare(
        self, shas: Sequence[str], links: dict[str, list[Link]], paths: dict[str, tuple[str, ...]]
    ) -> None:
        for first in range(0, len(shas), _BATCH):
            batch = shas[first : first + _BATCH]
            ports: set[str] = {link.port.sha for sha in batch for link in links.get(sha, ())}
            for same in {paths[sha] for sha in batch}:
                ports.update(port.sha for port in self._index.with_same_paths(same))
            self._load_ports(ports)
            twins: dict[str, tuple[list[Part], list[Logged]]] = {}
            for sha, files in changes(self.repo, batch):
                parts = parts_of(files)
                for part in parts if sha in links else ():
                    self._seen[part.file.path].update(_marks(part, True) or _marks(part, False))
                if alike := self._by_lines.get(_fingerprint(parts)):
                    twins[sha] = parts, [self._index.commit(port) for port in alike]
                else:
                    self._known[sha] = self._decide(parts, links.get(sha, []))
            self._compare_twins(twins, links)

    def _compare_twins(
        self, twins: dict[str, tuple[list[Part], list[Logged]]], links: dict[str, list[Link]]
    ) -> None:
        """Patch ids cost a second diff, so they are taken only where the blobs leave a doubt."""
        pairs = [(sha, port.sha) for sha, (_, alike) in twins.items() for port in alike]
        doubtful = {
            pair for pair in pairs if _blobs(twins[pair[0]][0]) != _blobs(self._port_parts[pair[1]])
        }
        ids = patch_ids(self.repo, sorted({sha for pair in doubtful for sha in pair}))
        for sha, (parts, alike) in twins.items():
            copies = [
                Link("patch-id", port)
                for port in alike
                if (sha, port.sha) not in doubtful or ids.get(port.sha) == ids.get(sha)
            ]
            found = sorted([*copies, *links.get(sha, ())], key=lambda link: link.clue != "trailer")
            self._known[sha] = self._decide(parts, found, is_copy=bool(copies))

    def _load_ports(self, shas: set[str]) -> None:
        for sha, files in changes(self.repo, sorted(shas - self._port_parts.keys())):
            self._port_parts[sha] = parts_of(files)
            self._by_lines[_fingerprint(self._port_parts[sha])].append(sha)

    def _decide(self, parts: list[Part], links: list[Link], is_copy: bool = False) -> Presence:
        # A change to a file that the target removed has nowhere to go.
        parts = [p for p in parts if not (p.file.new and self.content.has_removed(p.file.path))]
        # Blank lines and lone brackets prove nothing, unless they are all there is.
        parts = [p for p in parts if p.hunk is None or _has_words(p)] or parts
        reverts = {link.port.sha: self._index.revert_of(link.port) for link in links}
        live = [link for link in links if not reverts[link.port.sha]]
        if live and (by_port := self._by_port(parts, live, is_copy)):
            return by_port
        by_content = self._by_content(parts)
        if by_content.state != "missing" or not links:
            return by_content
        for link in links:
            if revert := reverts[link.port.sha]:
                evidence = f"ported in {link.port.sha[:9]}, then reverted by {revert.sha[:9]}"
                return Presence("missing", evidence)
        return Presence("missing", f"{_describe(links[0])}, but not its change")

    def _by_port(self, parts: list[Part], links: list[Link], is_copy: bool) -> Presence | None:
        supply = _Supply(parts, [(link, self._port_parts[link.port.sha]) for link in links])
        shares, undone = [], 0
        for part in parts:
            share = max(supply.take(part), float(is_copy))
            if not (is_copy and self.content.may_hold(part)):
                place = self.content.place(part)
                if place == "after":
                    share = 1.0
                elif place == "before" and share >= _SHARE_OF_HUNK and self._source_keeps(part):
                    share, undone = 0.0, undone + 1
            shares.append(share)
        carried = sum(share >= _SHARE_OF_HUNK for share in shares)
        used = [
            link for link in links if link.clue in ("trailer", "patch-id") or link in supply.used
        ]
        if not used or (not carried and not undone and used[0].clue != "trailer"):
            return None
        if not carried and undone:
            return Presence("missing", f"{_describe(used[0])}, but the target lacks its change now")
        ports = tuple(dict.fromkeys(link.port.sha for link in used))
        found = Presence("present", _describe(used[0]), used[0].clue, ports, was_ported=True)
        lines = sum(share * part.weight for share, part in zip(shares, parts, strict=True))
        whole = lines / sum(part.weight for part in parts)
        if carried == len(parts) and whole >= _SHARE_OF_COMMIT:
            return found
        if used[0].clue != "trailer" and whole < _SHARE_FOR_PARTIAL:
            return None
        lacking = [p for p, share in zip(parts, shares, strict=True) if share < 1]
        evidence = f"{found.evidence}; {_shortfall(lacking, parts)}"
        return replace(found, state="partial", evidence=evidence)

    def _source_keeps(self, part: Part) -> bool:
        """False where the source itself took the lines out again, and the target followed."""
        if part.hunk is None or part.file.new is None:
            return self._source_tree.entry(part.file.path) == part.file.new
        lines = set(with_words((self._source_tree.read(part.file.path) or b"").split(b"\n")))
        return lines.issuperset(part.added) if part.added else not lines.issuperset(part.removed)

    @cached_property
    def _source_tree(self) -> Tree:
        return self.repo.tree(self.source)

    def _by_content(self, parts: list[Part]) -> Presence:
        worded = [part for part in parts if part.added or part.removed] or parts
        likely = sum(part.weight for part in worded if self.content.may_hold(part))
        if not _is_much(likely, worded):
            return NO_TRACE
        lacking = [part for part in parts if self.content.place(part) != "after"]
        if not lacking:
            return Presence("present", "its change is in the target's files", "content", (), True)
        if not _is_much(_weight(parts) - _weight(lacking), parts):
            return NO_TRACE
        evidence = f"some of its change is in the target's files; {_shortfall(lacking, parts)}"
        is_most = _weight(lacking) < (1 - _SHARE_FOR_PORTED) * _weight(parts)
        return Presence("partial", evidence, "content", was_ported=is_most)


class _Supply:
    """The lines that some ports changed. Each can stand for one line of the source's commit."""

    def __init__(self, wanted: list[Part], ports: list[tuple[Link, list[Part]]]) -> None:
        self.used: set[Link] = set()
        paths = {part.file.path for part in wanted}
        self._lines: dict[Link, dict[tuple[str, bool], Counter[bytes]]] = {}
        for link, parts in ports:
            if any(link.port == seen.port for seen in self._lines):
                continue
            lines = self._lines[link] = defaultdict(Counter)
            for part in parts:
                # The port may have put a change in a file that the target moved it to.
                path = part.file.path if part.file.path in paths else ""
                lines[path, True].update(_marks(part, True))
                lines[path, False].update(_marks(part, False))

    def take(self, part: Part) -> float:
        """The share of the part's lines that a port changed too."""
        is_added = bool(_marks(part, True))
        marks = _marks(part, is_added)
        found = 0
        for mark in marks:
            for link, lines in self._lines.items():
                stock = lines.get((part.file.path, is_added)) or lines.get(("", is_added))
                if stock and stock[mark] > 0:
                    stock[mark] -= 1
                    found += 1
                    self.used.add(link)
                    break
        return found / len(marks) if marks else 0.0


def _marks(part: Part, added: bool) -> Sequence[bytes]:
    if part.hunk is None:
        return [repr(part.file.new).encode()] if added else []
    if part.added or part.removed:
        return part.added if added else part.removed
    return part.hunk.added if added else part.hunk.removed


def _has_words(part: Part) -> bool:
    return bool(
        part.added
        or part.removed
        or (part.hunk and with_words(part.hunk.added + part.hunk.removed))
    )


def _fingerprint(parts: list[Part]) -> int:
    return hash(tuple((part.file.path, *part.added, None, *part.removed) for part in parts))


def _blobs(parts: list[Part]) -> set[object]:
    return {(part.file.path, part.file.old, part.file.new) for part in parts}


def _weight(parts: Iterable[Part]) -> int:
    return sum(part.weight for part in parts)


def _is_much(weight: int, parts: list[Part]) -> bool:
    total = _weight(parts)
    return weight == total or weight >= max(_LINES_FOR_PARTIAL, _SHARE_FOR_PARTIAL * total)


def _describe(link: Link) -> str:
    return f"{_WORDING[link.clue]} {link.port.sha[:9]}"


def _shortfall(lacking: list[Part], parts: list[Part]) -> str:
    paths = list(dict.fromkeys(part.file.path for part in lacking))
    more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
    return f"{len(lacking)} of {len(parts)} hunks differ, in {paths[0]}{more}"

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
from backport.phrases import short, some
from backport.plan import messages
from backport.plan.content import Part, TargetContent, parts_of
from backport.plan.links import MAX_LINKS, Clue, Link, LinkIndex
from backport.source.ops.paths import facts_of

PresenceState = Literal["missing", "partial", "present"]

# A port may adapt some lines of a hunk, and a few of the commit, and still be complete.
_SHARE_OF_HUNK = 0.5
_SHARE_OF_COMMIT = 0.9
# Without a known port, fewer lines than this may be equal by chance.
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
    """The target's commits that port it."""
    was_ported: bool = False
    """All or most of it was ported, so picking it again would mostly conflict."""
    files_removed: bool = False
    """The target removed all the files that it changes."""
    has_trace: bool = True
    """The evidence says more than that nothing was found."""


_NO_TRACE = Presence("missing", "no trace on the target", has_trace=False)
_FILES_REMOVED = Presence("missing", "the target removed its files", files_removed=True)


class Ports:
    """What the target has of the source. The cost follows the commits that are asked about."""

    def __init__(self, repo: Repo, source: str, target: str) -> None:
        self.repo = repo
        self.source = source
        self.target = target
        self._port_parts: dict[str, list[Part]] = {}
        self._by_lines: dict[int, list[Logged]] = defaultdict(list)
        self._seen: dict[str, set[bytes]] = defaultdict(set)
        """The lines that linked source commits change, by path."""
        self._known: dict[str, Presence] = {}

    def judge(
        self, commits: Sequence[Logged], numbers: Mapping[str, int] | None = None
    ) -> dict[str, Presence]:
        """The presence of each commit. `numbers` adds PR numbers that are not in the subjects."""
        new = [commit for commit in commits if commit.sha not in self._known]
        links: dict[str, list[Link]] = {}
        paths: dict[str, tuple[str, ...]] = {}
        listings = changes(self.repo, [commit.sha for commit in new], hunks=False)
        for commit, (sha, files) in zip(new, listings, strict=True):
            if not files:
                self._known[sha] = Presence("present", "it changes nothing", "content", (), True)
            elif all(self.content.has_removed(file.path) and file.new for file in files):
                self._known[sha] = _FILES_REMOVED
            else:
                self._known[sha], paths[sha] = _NO_TRACE, tuple(file.path for file in files)
                number = (numbers or {}).get(sha) or messages.own_number(commit.subject)
                if found := self._index.links(commit, paths[sha], number):
                    links[sha] = found
        self._compare(list(links), links, paths)
        # Diffs are slow. Most of the target's changes are now accounted for, and only the
        # rest can hold a commit that no message points to.
        unexplained = self._unexplained_paths() if len(paths) > len(links) else set()
        rest = [
            commit.sha
            for commit in new
            if commit.sha in paths and commit.sha not in links
            if self._may_be_on_target(commit, paths[commit.sha], unexplained)
        ]
        self._compare(rest, {}, paths)
        return {commit.sha: self._known[commit.sha] for commit in commits}

    def notes(self) -> list[str]:
        """A note if commits that are not present had more possible ports than were read."""
        over_limit = self._index.over_limit if self._known else ()
        count = sum(self._known[sha].state != "present" for sha in over_limit)
        limit = f"only {MAX_LINKS} target commits with a similar message were read"
        return [f"For {count} commits, {limit}."] if count else []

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
        paths = self._index.paths_changed_except_by(set(self._port_parts))
        for parts in self._port_parts.values():
            paths.update(part.file.path for part in parts if not self._is_seen(part))
        return paths

    def _is_explained(self, port: str) -> bool:
        return port in self._port_parts and all(map(self._is_seen, self._port_parts[port]))

    def _is_seen(self, part: Part) -> bool:
        return self._seen[part.file.path].issuperset(part.main_side())

    def _may_be_on_target(
        self, commit: Logged, paths: tuple[str, ...], unexplained: set[str]
    ) -> bool:
        if not unexplained.isdisjoint(paths) and any(
            not self._is_explained(port.sha) for port in self._index.with_same_paths(paths)
        ):
            return True
        if not any(map(self.content.has_changed, paths)):
            return False
        code = [path for path in paths if facts_of(path).kind not in ("docs", "test")] or paths
        if not all(map(self.content.has_changed, code)):
            return False
        # A commit that brings a reverted change back equals the port of the original commit.
        return messages.is_revert(commit) or not unexplained.isdisjoint(
            map(self.content.path_of, code)
        )

    def _compare(
        self, shas: Sequence[str], links: dict[str, list[Link]], paths: dict[str, tuple[str, ...]]
    ) -> None:
        for first in range(0, len(shas), _BATCH):
            batch = shas[first : first + _BATCH]
            ports = {link.port for sha in batch for link in links.get(sha, ())}
            for same in {paths[sha] for sha in batch}:
                ports.update(self._index.with_same_paths(same))
            self._load_ports(ports)
            equal: dict[str, tuple[list[Part], list[Logged]]] = {}
            for sha, files in changes(self.repo, batch):
                parts = parts_of(files)
                if sha in links:
                    for part in parts:
                        self._seen[part.file.path].update(part.main_side())
                if same_lines := self._by_lines.get(_fingerprint(parts)):
                    equal[sha] = parts, same_lines
                else:
                    self._known[sha] = self._decide(parts, links.get(sha, []))
            self._compare_patch_ids(equal, links)

    def _compare_patch_ids(
        self, equal: dict[str, tuple[list[Part], list[Logged]]], links: dict[str, list[Link]]
    ) -> None:
        """Decide on commits with the same lines as a port. Only unequal blobs need patch ids."""
        pairs = [(sha, port.sha) for sha, (_, ports) in equal.items() for port in ports]
        uncertain = {
            pair for pair in pairs if _blobs(equal[pair[0]][0]) != _blobs(self._port_parts[pair[1]])
        }
        ids = patch_ids(self.repo, sorted({sha for pair in uncertain for sha in pair}))
        for sha, (parts, ports) in equal.items():
            copies = [
                Link("patch-id", port)
                for port in ports
                if (sha, port.sha) not in uncertain or ids.get(port.sha) == ids.get(sha)
            ]
            found = sorted([*copies, *links.get(sha, ())], key=lambda link: link.clue != "trailer")
            self._known[sha] = self._decide(parts, found, is_copy=bool(copies))

    def _load_ports(self, ports: set[Logged]) -> None:
        new: dict[str, Logged] = {p.sha: p for p in ports if p.sha not in self._port_parts}
        for sha, files in changes(self.repo, sorted(new)):
            self._port_parts[sha] = parts_of(files)
            self._by_lines[_fingerprint(self._port_parts[sha])].append(new[sha])

    def _decide(self, parts: list[Part], links: list[Link], is_copy: bool = False) -> Presence:
        # A change to a file that the target removed cannot be ported.
        parts = [p for p in parts if not (p.file.new and self.content.has_removed(p.file.path))]
        parts = list(filter(_is_evidence, parts)) or parts
        reverts = {link.port.sha: self._index.revert_of(link.port) for link in links}
        unreverted = [link for link in links if not reverts[link.port.sha]]
        if unreverted and (by_port := self._by_port(parts, unreverted, is_copy)):
            return by_port
        by_content = self._by_content(parts)
        if by_content.state != "missing" or not links:
            return by_content
        for link in links:
            if revert := reverts[link.port.sha]:
                evidence = f"ported in {short(link.port.sha)}, then reverted by {short(revert.sha)}"
                return Presence("missing", evidence)
        return Presence("missing", f"{_describe(links[0])}, but not its change")

    def _by_port(self, parts: list[Part], links: list[Link], is_copy: bool) -> Presence | None:
        ported = _PortedLines(parts, [(link, self._port_parts[link.port.sha]) for link in links])
        shares, undone = [], 0
        for part in parts:
            share = max(ported.take(part), float(is_copy))
            if not (is_copy and self.content.may_contain(part)):
                state = self.content.state_of(part)
                if state == "after":
                    share = 1.0
                elif state == "before" and share >= _SHARE_OF_HUNK and self._source_keeps(part):
                    share, undone = 0.0, undone + 1
            shares.append(share)
        ported_hunks = sum(share >= _SHARE_OF_HUNK for share in shares)
        used = [
            link for link in links if link.clue in ("trailer", "patch-id") or link in ported.used
        ]
        if not used or (not ported_hunks and not undone and used[0].clue != "trailer"):
            return None
        if not ported_hunks and undone:
            return Presence("missing", f"{_describe(used[0])}, but the target lacks its change now")
        ports = tuple(dict.fromkeys(link.port.sha for link in used))
        found = Presence("present", _describe(used[0]), used[0].clue, ports, was_ported=True)
        lines = sum(share * part.weight for share, part in zip(shares, parts, strict=True))
        whole = lines / _weight(parts)
        if ported_hunks == len(parts) and whole >= _SHARE_OF_COMMIT:
            return found
        if used[0].clue != "trailer" and whole < _SHARE_FOR_PARTIAL:
            return None
        differing = [p for p, share in zip(parts, shares, strict=True) if share < 1]
        evidence = f"{found.evidence}; {_describe_difference(differing, parts)}"
        return replace(found, state="partial", evidence=evidence)

    def _source_keeps(self, part: Part) -> bool:
        """Whether the source still has the change. If not, the target was right to undo it."""
        if part.hunk is None or part.file.new is None:
            return self._source_tree.entry(part.file.path) == part.file.new
        lines = set(with_words((self._source_tree.read(part.file.path) or b"").split(b"\n")))
        return lines.issuperset(part.added) if part.added else not lines.issuperset(part.removed)

    @cached_property
    def _source_tree(self) -> Tree:
        return self.repo.tree(self.source)

    def _by_content(self, parts: list[Part]) -> Presence:
        with_lines = [part for part in parts if part.added or part.removed] or parts
        if not _is_significant(_weight(filter(self.content.may_contain, with_lines)), with_lines):
            return _NO_TRACE
        differing = [part for part in parts if self.content.state_of(part) != "after"]
        if not differing:
            return Presence("present", "its change is in the target's files", "content", (), True)
        if not _is_significant(_weight(parts) - _weight(differing), parts):
            return _NO_TRACE
        evidence = (
            f"some of its change is in the target's files; {_describe_difference(differing, parts)}"
        )
        is_most = _weight(differing) < (1 - _SHARE_FOR_PORTED) * _weight(parts)
        return Presence("partial", evidence, "content", was_ported=is_most)


class _PortedLines:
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
                lines[path, True].update(part.side(added=True))
                lines[path, False].update(part.side(added=False))

    def take(self, part: Part) -> float:
        """Use up the part's lines that a port changed too, and return their share."""
        is_added = bool(part.side(added=True))
        wanted = part.side(is_added)
        found = 0
        for line in wanted:
            for link, lines in self._lines.items():
                counts = lines.get((part.file.path, is_added)) or lines.get(("", is_added))
                if counts and counts[line] > 0:
                    counts[line] -= 1
                    found += 1
                    self.used.add(link)
                    break
        return found / len(wanted) if wanted else 0.0


def _is_evidence(part: Part) -> bool:
    """False for a hunk that has only blank lines and brackets."""
    if part.added or part.removed or part.hunk is None:
        return True
    return bool(with_words(part.hunk.added + part.hunk.removed))


def _fingerprint(parts: list[Part]) -> int:
    return hash(tuple((part.file.path, *part.added, None, *part.removed) for part in parts))


def _blobs(parts: list[Part]) -> set[object]:
    return {(part.file.path, part.file.old, part.file.new) for part in parts}


def _weight(parts: Iterable[Part]) -> int:
    return sum(part.weight for part in parts)


def _is_significant(weight: int, parts: list[Part]) -> bool:
    total = _weight(parts)
    return weight == total or weight >= max(_LINES_FOR_PARTIAL, _SHARE_FOR_PARTIAL * total)


def _describe(link: Link) -> str:
    return f"{_WORDING[link.clue]} {short(link.port.sha)}"


def _describe_difference(differing: list[Part], parts: list[Part]) -> str:
    paths = some((part.file.path for part in differing), most=1)
    return f"{len(differing)} of {len(parts)} hunks differ, in {paths}"

"""Finds later commits of the source that fix or revert the lines being picked."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec import Struct
from msgspec.structs import replace

from backport.apply import Pick
from backport.diff.lines import with_words, without_space
from backport.errors import GitError
from backport.git import Entry, Repo
from backport.git.diff import DiffHunk, FileDiff, changed_files, diff
from backport.git.history import Logged, blame, changes, log, logged
from backport.git.objects import SUBMODULE_MODE
from backport.model import RelatedCommit
from backport.plan import messages
from backport.plan.intent import Intent, intent_of, keeps_meaning, only_reformats
from backport.source.ops.paths import facts_of

MAX_LATER_COMMITS = 500
"""Of those that change a picked file, the nearest are read."""
MAX_BLAMES = 60
_SMALL_CHANGE = 10


class _Edit(Struct, frozen=True):
    """A picked hunk's lines."""

    added: tuple[bytes, ...]
    removed: tuple[bytes, ...]


def later_fixes(
    repo: Repo, picks: Sequence[Pick], source: str
) -> tuple[list[RelatedCommit], list[str]]:
    """Find the unpicked fixes, oldest first, and say where the search could not finish.

    `picks` are in history order.
    """
    search = _Search(repo, picks)
    span = (source, f"^{picks[0].commit.sha}")
    with search.going_on("the picked files"):
        search.follow(log(repo, "--no-merges", *span, paths=sorted(search.lines)), source)
    with search.going_on("the messages"):
        search.read_messages(span)
    return [related for _, related in search.found.values()], list(search.unfinished.values())


class _Search:
    def __init__(self, repo: Repo, picks: Sequence[Pick]) -> None:
        self.repo = repo
        self.unfinished: dict[str, str] = {}
        """Why the search is not complete, once for each file or limit."""
        self.stop = [picks[0].parent] if picks[0].parent else []
        self.picked = {pick.commit.sha: logged(pick.commit) for pick in picks}
        self.lines: dict[str, set[bytes]] = defaultdict(set)
        """The picked lines, and what reformatting and fixes have made of them."""
        self.origins: dict[str, str] = {sha: sha for sha in self.picked}
        """The pick that a commit's lines stem from."""
        self.edits: dict[str, dict[_Edit, str]] = defaultdict(dict)
        self.found: dict[str, tuple[Logged, RelatedCommit]] = {}
        self.restoring: set[str] = set()
        """The commits that revert a revert."""
        self.whole_files: dict[tuple[str, Entry | None, Entry | None], str] = {}
        """The pick behind each change that has no lines, as that of a binary file."""
        self.read = self.blames = 0
        for pick in picks:
            self._track(pick)
        self.has_code = any(map(_is_code, self.lines))

    @contextmanager
    def going_on(self, subject: str) -> Iterator[None]:
        """Note a failure of git, as in a partial clone, so that the rest is still searched."""
        try:
            yield
        except GitError as error:
            cause = f"The search for later fixes could not read {subject}: {error.cause}"
            self.unfinished.setdefault(subject, cause)

    def _track(self, pick: Pick) -> None:
        sha = pick.commit.sha
        for file in diff(self.repo, pick.parent_tree(self.repo), pick.commit.tree, renames=True):
            self.lines[file.path].update(line.strip() for h in file.hunks for line in h.added)
            if not file.hunks and file.old and file.new and file.old != file.new:
                self.whole_files[file.path, file.old, file.new] = sha
            for hunk in file.hunks:
                self.edits[file.path][_edit(hunk.added, hunk.removed)] = sha
        if len(pick.commit.parents) > 1 and pick.parent:
            # Blame names the commits that a merge brought, not the merge.
            merged = log(self.repo, sha, f"^{pick.parent}")
            self.origins |= {commit.sha: sha for commit in merged}

    def follow(self, commits: list[Logged], source: str) -> None:
        commits = [commit for commit in commits if commit.sha not in self.picked]
        if len(commits) > MAX_LATER_COMMITS - self.read:
            self._say(f"read only the first {MAX_LATER_COMMITS} commits that change these files")
            commits = commits[: MAX_LATER_COMMITS - self.read]
        self.read += len(commits)
        patches = self._patches([commit.sha for commit in commits], sorted(self.lines))
        renamed = []
        for commit in commits:
            files, moves = patches.get(commit.sha, []), {}
            with self.going_on(f"the renames of {commit.sha[:9]}"):
                moves = self._moves(commit) if any(not file.new for file in files) else {}
            if commit.sha not in self.found and commit.parents:
                with self.going_on(commit.sha[:9]):
                    self._examine(commit, [file for file in files if file.path not in moves])
            renamed += [(commit, old, new) for old, new in moves.items()]
        for commit, old, new in renamed:
            if new not in self.lines:
                self.lines[new], self.edits[new] = self.lines[old], self.edits[old]
                span = (source, f"^{commit.sha}")
                self.follow(log(self.repo, "--no-merges", *span, paths=[new]), source)

    def _patches(self, shas: list[str], paths: list[str]) -> dict[str, list[FileDiff]]:
        with suppress(GitError):
            return dict(changes(self.repo, shas, paths))
        patches: dict[str, list[FileDiff]] = defaultdict(list)
        for path in paths:
            with self.going_on(path):
                for sha, files in changes(self.repo, shas, [path]):
                    patches[sha] += files
        return patches

    def _moves(self, commit: Logged) -> dict[str, str]:
        files = changed_files(self.repo, commit.parents[0], commit.sha, renames=True)
        return {
            f.old_path: f.path for f in files if f.old_path != f.path and f.old_path in self.lines
        }

    def _examine(self, commit: Logged, files: list[FileDiff]) -> None:
        intent = intent_of(commit.subject)
        if self._undoes(commit, files):
            return
        is_revert = messages.is_revert(commit)
        size = sum(len(h.added) + len(h.removed) for file in files for h in file.hunks)
        for file in sorted(files, key=lambda file: not _is_code(file.path)):
            hits = [hunk for hunk in file.hunks if self._rewrites(file, hunk)]
            if hits and (intent == "format" or self._is_cosmetic(file, hits)):
                # The lines are still the pick's, so a fix that comes later still counts.
                self._inherit(commit, file, hits, next(iter(self.picked)))
                continue
            if not (
                is_revert or intent == "fix" or (intent == "unknown" and size <= _SMALL_CHANGE)
            ):
                continue
            hits = [hunk for hunk in hits if not keeps_meaning(file.path, hunk)]
            spans = [range(h.old_start, h.old_start + len(h.removed)) for h in hits]
            spans += self._beside_insertions(file) if intent == "fix" else []
            if (
                spans
                and self._is_about(commit, file)
                and (origin := self._origin(commit, file, spans))
            ):
                self._inherit(commit, file, file.hunks, origin)
                verb = "reverts" if is_revert else _VERBS[intent]
                reason = f"{verb} lines of {origin[:9]} in {file.path}"
                self._add(commit, reason, reverts=is_revert, docs_only=not _is_code_or_test(file))

    def _undoes(self, commit: Logged, files: list[FileDiff]) -> bool:
        """A revert by content: it puts back what a pick replaced, or only takes its lines out."""
        for file in files:
            if pick := self.whole_files.get((file.path, file.new, file.old)):
                self._add(commit, f"reverts the change of {pick[:9]} to {file.path}", reverts=True)
                return True
        undone = [
            (file, hunk, self.edits[file.path].get(_edit(hunk.removed, hunk.added)))
            for file in files
            for hunk in file.hunks
            if with_words(hunk.added + hunk.removed) and not keeps_meaning(file.path, hunk)
        ]
        is_whole = all(origin for _, _, origin in undone)
        for file, hunk, origin in undone:
            if not origin or (self.has_code and not _is_code(file.path)):
                continue
            is_exact = bool(hunk.added and hunk.removed) or (is_whole and self._stays(commit))
            if is_exact and self.repo.is_ancestor(origin, commit.sha):
                spans = [range(hunk.old_start, hunk.old_start + len(hunk.removed))]
                if not hunk.removed or self._origin(commit, file, spans):
                    self._add(commit, f"reverts lines of {origin[:9]} in {file.path}", reverts=True)
                    for each in files:
                        self._inherit(commit, each, each.hunks, origin)
                    return True
        return False

    def _stays(self, commit: Logged) -> bool:
        """Whether it changes no code but the picked files, so it does not just move the lines."""
        return all(path in self.lines for path in self._code_paths(commit))

    def _is_about(self, commit: Logged, file: FileDiff) -> bool:
        """A fix of other code often adjusts our tests and docs on its way."""
        return _is_code(file.path) or not self._code_paths(commit)

    def _code_paths(self, commit: Logged) -> list[str]:
        files = changed_files(self.repo, commit.parents[0], commit.sha)
        return [file.path for file in files if _is_code(file.path)]

    def _rewrites(self, file: FileDiff, hunk: DiffHunk) -> bool:
        return not self.lines[file.path].isdisjoint(with_words(hunk.removed))

    def _is_cosmetic(self, file: FileDiff, hits: list[DiffHunk]) -> bool:
        if all(keeps_meaning(file.path, hunk) for hunk in hits):
            return True
        return _may_be_cosmetic(file) and only_reformats(self.repo, file)

    def _beside_insertions(self, file: FileDiff) -> list[range]:
        """The picked lines that a fix puts new ones among, or in code, next to."""
        insertions = [h for h in file.hunks if not h.removed and with_words(h.added)]
        if not (insertions and file.old and file.old.is_file):
            return []
        old, ours = self.repo.blob(file.old.id).split(b"\n"), self.lines[file.path]
        spans = []
        for hunk in insertions:
            beside = [n for n in (hunk.old_start - 1, hunk.old_start) if 0 < n <= len(old)]
            picked = [n for n in beside if old[n - 1].strip() in ours]
            if len(picked) == 2 or _is_code(file.path):
                spans += [range(n, n + 1) for n in picked if with_words([old[n - 1]])]
        return [] if spans and only_reformats(self.repo, file) else spans

    def _origin(self, commit: Logged, file: FileDiff, spans: list[range]) -> str | None:
        """Equal text is only a hint. Blame tells whether these very lines came from a pick."""
        self.blames += 1
        if self.blames > MAX_BLAMES:
            self._say(f"stopped after {MAX_BLAMES} candidates")
            return None
        authors: set[str] = set()
        with self.going_on(file.path):
            if file.old and file.old.mode == SUBMODULE_MODE:  # git cannot blame one.
                last = log(self.repo, "--max-count=1", commit.parents[0], paths=[file.path])
                authors = {each.sha for each in last}
            else:
                authors = blame(self.repo, commit.parents[0], file.path, spans, self.stop)
        return next((origin for sha, origin in self.origins.items() if sha in authors), None)

    def _inherit(
        self, commit: Logged, file: FileDiff, hunks: Sequence[DiffHunk], origin: str
    ) -> None:
        self.origins.setdefault(commit.sha, origin)
        self.lines[file.path].update(line.strip() for hunk in hunks for line in hunk.added)

    def read_messages(self, span: tuple[str, str]) -> None:
        """A fix in another file, or a revert, may name the pick."""
        numbers = {sha: messages.own_number(c.subject) for sha, c in self.picked.items()}
        words = ["revert", *(sha[:7] for sha in numbers), *(f"#{n}" for n in numbers.values() if n)]
        grep = ["--fixed-strings", "--regexp-ignore-case", *(f"--grep={word}" for word in words)]
        for commit in log(self.repo, "--no-merges", *grep, *span):
            if commit.sha in self.picked:
                continue
            for sha, picked in self.picked.items():
                named = messages.names_commit(commit.message, sha) or (
                    numbers[sha] in messages.numbers(commit.message)
                    and numbers[sha] != messages.own_number(commit.subject)
                )
                is_fix = intent_of(commit.subject) == "fix" or messages.has_fixes_line(commit, sha)
                if messages.reverts(commit, picked) and self.repo.is_ancestor(sha, commit.sha):
                    self.found.pop(commit.sha, None)
                    self._add(commit, f"reverts {sha[:9]}", reverts=True)
                elif named and is_fix and not messages.is_revert(commit):
                    self._add(commit, f"is a fix whose message names {sha[:9]}")
            for earlier, related in list(self.found.values()):
                if related.reverts and earlier != commit and messages.reverts(commit, earlier):
                    reason = f"{related.reason}, but {commit.sha[:9]} brings it back"
                    self.found[earlier.sha] = (
                        earlier,
                        replace(related, reverts=False, reason=reason),
                    )
                    self.restoring.add(commit.sha)
                    self.found.pop(commit.sha, None)
                    self._add(commit, f"brings back what {earlier.sha[:9]} reverted")
                elif earlier.sha in self.restoring and messages.reverts(commit, earlier):
                    self.found.pop(commit.sha, None)
                    self._add(commit, f"reverts {earlier.sha[:9]}", reverts=True)

    def _add(self, commit: Logged, reason: str, **flags: bool) -> None:
        related = RelatedCommit(commit.sha, reason, commit.subject, **flags)
        self.found.setdefault(commit.sha, (commit, related))

    def _say(self, limit: str) -> None:
        self.unfinished[limit] = f"The search for later fixes {limit}, so there may be more."


_VERBS: dict[Intent, str] = {"fix": "fixes", "unknown": "makes a small change to"}


def _edit(added: Sequence[bytes], removed: Sequence[bytes]) -> _Edit:
    return _Edit(tuple(with_words(added)), tuple(with_words(removed)))


def _is_code(path: str) -> bool:
    return facts_of(path).kind not in ("test", "docs")


def _is_code_or_test(file: FileDiff) -> bool:
    return facts_of(file.path).kind != "docs"


def _may_be_cosmetic(file: FileDiff) -> bool:
    """Spares the parse of a file that plainly gained or lost code."""
    sizes = [
        sum(len(without_space(line)) for hunk in file.hunks for line in getattr(hunk, side))
        for side in ("added", "removed")
    ]
    return min(sizes) * 2 >= max(sizes) or max(sizes) < 400

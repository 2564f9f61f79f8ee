"""Finds later commits of the source that fix or revert the lines being picked.

Blame shows which commits change the picked lines or add lines among them, through renames,
reformatting and earlier fixes. A commit that puts back the replaced lines is a revert, whatever
its message says.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from backport.corners import Pick
from backport.diff.lines import with_words, without_space
from backport.errors import GitError
from backport.git import Entry, Repo
from backport.git.commands import input_lines
from backport.git.diff import DiffHunk, FileDiff, changed_files, diff
from backport.git.history import Logged, blame, changes, log, logged
from backport.git.objects import SUBMODULE_MODE
from backport.model import RelatedCommit
from backport.phrases import short, some
from backport.plan import messages
from backport.plan.declined import DeclinedCommits
from backport.plan.intent import Intent, intent_of, keeps_meaning, only_reformats
from backport.source.kinds import facts_of
from backport.stage_failure import stage_failure

MAX_LATER_COMMITS = 500
"""How many of the commits that change a picked file are read, oldest first."""
MAX_BLAMES = 60
_SMALL_CHANGE = 10
_VERBS: dict[Intent, str] = {"fix": "fixes", "unknown": "makes a small change to"}

_LineChange = tuple[tuple[bytes, ...], tuple[bytes, ...]]
"""The added and the removed lines of a hunk."""


def later_fixes(
    repo: Repo, picks: Sequence[Pick], source: str
) -> tuple[list[RelatedCommit], list[str]]:
    """Find the unpicked fixes, oldest first, and say where the search could not finish.

    `picks` are in history order.
    """
    if all(pick.commit.sha == source for pick in picks):
        return [], []
    with stage_failure() as failure:
        search = _FixSearch(repo, picks)
        span = (source, f"^{picks[0].commit.sha}")
        with search.noting_errors("the picked files"):
            search.read_commits(log(repo, "--no-merges", *span, paths=sorted(search.lines)), source)
        with search.noting_errors("the messages"):
            search.read_messages(span)
        unfinished = [*_not_on_source(repo, picks, source), *search.unfinished.values()]
        return [related for _, related in search.found.values()], unfinished
    return [], [f"The search for later fixes could not finish: {failure.cause}"]


def without_declined_faults(
    fixes: Sequence[RelatedCommit], declined: DeclinedCommits
) -> list[RelatedCommit]:
    """A fix that the team has declined is still listed, but needs no review each time."""
    return [replace(f, fixes_fault=False) if declined.reason(f.sha) else f for f in fixes]


def _not_on_source(repo: Repo, picks: Sequence[Pick], source: str) -> list[str]:
    revisions = input_lines([*(pick.commit.sha for pick in picks), f"^{source}"])
    outside = set(repo.text("rev-list", "--stdin", input=revisions).split())
    shas = [short(pick.commit.sha) for pick in picks if pick.commit.sha in outside]
    return [unknown_branch(shas)] if shas else []


def unknown_branch(shas: Sequence[str]) -> str:
    return (
        f"The search for later fixes and reverts needs the branch that has {some(shas)}. "
        "Name it with --from."
    )


class _FixSearch:
    def __init__(self, repo: Repo, picks: Sequence[Pick]) -> None:
        self.repo = repo
        self.unfinished: dict[str, str] = {}
        """Why the search is not complete, once for each file or limit."""
        self.blame_stop = [picks[0].parent] if picks[0].parent else []
        self.picked = {pick.commit.sha: logged(pick.commit) for pick in picks}
        self.lines: dict[str, set[bytes]] = defaultdict(set)
        """The picked lines, and what reformatting and fixes have made of them."""
        self.origins: dict[str, str] = {sha: sha for sha in self.picked}
        """The pick that a commit's lines come from."""
        self.edits: dict[str, dict[_LineChange, str]] = defaultdict(dict)
        self.found: dict[str, tuple[Logged, RelatedCommit]] = {}
        self.restoring: set[str] = set()
        """The commits that revert a revert."""
        self.whole_files: dict[tuple[str, Entry | None, Entry | None], str] = {}
        """The pick behind each change that has no lines, as that of a binary file."""
        self.commits_left = MAX_LATER_COMMITS
        self.blames = 0
        for pick in picks:
            self._read_pick(pick)
        self.has_code = any(map(_is_code, self.lines))

    @contextmanager
    def noting_errors(self, subject: str) -> Iterator[None]:
        """Note a failure of git, as in a partial clone, so that the rest is still searched."""
        try:
            yield
        except GitError as error:
            cause = f"The search for later fixes could not read {subject}: {error.cause}"
            self.unfinished.setdefault(subject, cause)

    def _read_pick(self, pick: Pick) -> None:
        sha = pick.commit.sha
        for file in diff(self.repo, pick.parent_tree(self.repo), pick.commit.tree, renames=True):
            self.lines[file.path].update(line.strip() for line in file.added_lines)
            if not file.hunks and file.old and file.new and file.old != file.new:
                self.whole_files[file.path, file.old, file.new] = sha
            for hunk in file.hunks:
                self.edits[file.path][_edit(hunk.added, hunk.removed)] = sha
        if len(pick.commit.parents) > 1 and pick.parent:
            # Blame names the commits that a merge brought, not the merge.
            merged = log(self.repo, sha, f"^{pick.parent}")
            self.origins |= {commit.sha: sha for commit in merged}

    def read_commits(self, commits: list[Logged], source: str) -> None:
        commits = [commit for commit in commits if commit.sha not in self.picked]
        if len(commits) > self.commits_left:
            text = f"read only the first {MAX_LATER_COMMITS} commits that change these files"
            self._note_limit(text)
            commits = commits[: self.commits_left]
        self.commits_left -= len(commits)
        patches = self._patches([commit.sha for commit in commits], sorted(self.lines))
        renamed = []
        for commit in commits:
            files, renames = patches.get(commit.sha, []), {}
            with self.noting_errors(f"the renames of {short(commit.sha)}"):
                renames = self._renames(commit) if any(not file.new for file in files) else {}
            if commit.sha not in self.found and commit.parents:
                with self.noting_errors(short(commit.sha)):
                    self._examine(commit, [file for file in files if file.path not in renames])
            renamed += [(commit, old, new) for old, new in renames.items()]
        for commit, old, new in renamed:
            if new not in self.lines:
                self.lines[new], self.edits[new] = self.lines[old], self.edits[old]
                span = (source, f"^{commit.sha}")
                self.read_commits(log(self.repo, "--no-merges", *span, paths=[new]), source)

    def _patches(self, shas: list[str], paths: list[str]) -> dict[str, list[FileDiff]]:
        with suppress(GitError):
            return dict(changes(self.repo, shas, paths))
        patches: dict[str, list[FileDiff]] = defaultdict(list)
        for path in paths:
            with self.noting_errors(path):
                for sha, files in changes(self.repo, shas, [path]):
                    patches[sha] += files
        return patches

    def _renames(self, commit: Logged) -> dict[str, str]:
        files = changed_files(self.repo, commit.parents[0], commit.sha, renames=True)
        return {
            f.old_path: f.path for f in files if f.old_path != f.path and f.old_path in self.lines
        }

    def _examine(self, commit: Logged, files: list[FileDiff]) -> None:
        if self._add_if_revert(commit, files):
            return
        intent, is_revert = intent_of(commit.subject), messages.is_revert(commit)
        size = sum(len(h.added) + len(h.removed) for file in files for h in file.hunks)
        may_fix = is_revert or intent == "fix" or (intent == "unknown" and size <= _SMALL_CHANGE)
        for file in sorted(files, key=lambda file: not _is_code(file.path)):
            hunks = [h for h in file.hunks if self.lines[file.path] & set(with_words(h.removed))]
            if hunks and (intent == "format" or _is_cosmetic(self.repo, file, hunks)):
                # The lines are still the pick's, so a fix that comes later still counts.
                if origin := self._blamed_pick(commit, file, list(map(_old_lines, hunks))):
                    self._follow_lines(commit, file, hunks, origin)
                continue
            if not may_fix:
                continue
            spans = [_old_lines(hunk) for hunk in hunks if not keeps_meaning(file.path, hunk)]
            if intent == "fix":
                spans += self._lines_beside_insertions(file)
            # A fix of other code often also adjusts the pick's tests and docs.
            if not spans or (not _is_code(file.path) and self._code_paths(commit)):
                continue
            if origin := self._blamed_pick(commit, file, spans):
                self._follow_lines(commit, file, file.hunks, origin)
                verb = "reverts" if is_revert else _VERBS[intent]
                reason = f"{verb} lines of {short(origin)} in {file.path}"
                is_docs = facts_of(file.path).kind == "docs"
                is_fault = intent == "fix" and _is_code(file.path)
                self._add(
                    commit, reason, reverts=is_revert, docs_only=is_docs, fixes_fault=is_fault
                )

    def _add_if_revert(self, commit: Logged, files: list[FileDiff]) -> bool:
        """Add the commit and return True if it undoes a pick's change, whatever its message."""
        for file in files:
            if pick := self.whole_files.get((file.path, file.new, file.old)):
                self._add(
                    commit, f"reverts the change of {short(pick)} to {file.path}", reverts=True
                )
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
            is_exact = bool(hunk.added and hunk.removed) or (
                # If it changes other code too, it may only move the lines.
                is_whole and all(path in self.lines for path in self._code_paths(commit))
            )
            if not (is_exact and self.repo.is_ancestor(origin, commit.sha)):
                continue
            if not hunk.removed or self._blamed_pick(commit, file, [_old_lines(hunk)]):
                self._add(commit, f"reverts lines of {short(origin)} in {file.path}", reverts=True)
                for each in files:
                    self._follow_lines(commit, each, each.hunks, origin)
                return True
        return False

    def _code_paths(self, commit: Logged) -> list[str]:
        files = changed_files(self.repo, commit.parents[0], commit.sha)
        return [file.path for file in files if _is_code(file.path)]

    def _lines_beside_insertions(self, file: FileDiff) -> list[range]:
        """The picked lines on both sides of inserted lines. In code, one side is enough."""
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

    def _blamed_pick(self, commit: Logged, file: FileDiff, spans: list[range]) -> str | None:
        """The pick that blame names for these lines. Equal text alone is only a hint."""
        self.blames += 1
        if self.blames > MAX_BLAMES:
            self._note_limit(f"stopped after {MAX_BLAMES} candidates")
            return None
        authors: set[str] = set()
        with self.noting_errors(file.path):
            if file.old and file.old.mode == SUBMODULE_MODE:  # git cannot blame one.
                last = log(self.repo, "--max-count=1", commit.parents[0], paths=[file.path])
                authors = {each.sha for each in last}
            else:
                authors = blame(self.repo, commit.parents[0], file.path, spans, self.blame_stop)
        return next((origin for sha, origin in self.origins.items() if sha in authors), None)

    def _follow_lines(
        self, commit: Logged, file: FileDiff, hunks: Sequence[DiffHunk], origin: str
    ) -> None:
        self.origins.setdefault(commit.sha, origin)
        self.lines[file.path].update(line.strip() for hunk in hunks for line in hunk.added)

    def read_messages(self, span: tuple[str, str]) -> None:
        """Find the fixes and reverts whose messages name a pick, whichever files they change."""
        numbers = {sha: messages.own_number(c.message) for sha, c in self.picked.items()}
        words = ["revert", *(sha[:7] for sha in numbers)]
        words += [f"{mark}{n}" for n in numbers.values() if n for mark in "#!/"]
        grep = ["--fixed-strings", "--regexp-ignore-case", *(f"--grep={word}" for word in words)]
        for commit in log(self.repo, "--no-merges", *grep, *span):
            if commit.sha in self.picked:
                continue
            for sha, picked in self.picked.items():
                named = messages.names_commit(commit.message, sha) or (
                    numbers[sha] in messages.numbers(commit.message)
                    and numbers[sha] != messages.own_number(commit.message)
                )
                is_fix = intent_of(commit.subject) == "fix" or messages.has_fixes_line(commit, sha)
                if messages.reverts(commit, picked) and self.repo.is_ancestor(sha, commit.sha):
                    self._replace(commit, f"reverts {short(sha)}", reverts=True)
                elif named and is_fix and not messages.is_revert(commit):
                    self._add_named_fix(commit, sha)
            for earlier, related in list(self.found.values()):
                if related.reverts and earlier != commit and messages.reverts(commit, earlier):
                    reason = f"{related.reason}, but {short(commit.sha)} brings it back"
                    restored = replace(related, reverts=False, reason=reason)
                    self.found[earlier.sha] = earlier, restored
                    self.restoring.add(commit.sha)
                    self._replace(commit, f"brings back what {short(earlier.sha)} reverted")
                elif earlier.sha in self.restoring and messages.reverts(commit, earlier):
                    self._replace(commit, f"reverts {short(earlier.sha)}", reverts=True)

    def _add_named_fix(self, commit: Logged, sha: str) -> None:
        self._add(commit, f"is a fix whose message names {short(sha)}")
        if commit.parents and self._code_paths(commit):
            self.found[commit.sha] = commit, replace(self.found[commit.sha][1], fixes_fault=True)

    def _replace(self, commit: Logged, reason: str, reverts: bool = False) -> None:
        self.found.pop(commit.sha, None)
        self._add(commit, reason, reverts=reverts)

    def _add(self, commit: Logged, reason: str, **flags: bool) -> None:
        related = RelatedCommit(commit.sha, reason, commit.subject, **flags)
        self.found.setdefault(commit.sha, (commit, related))

    def _note_limit(self, limit: str) -> None:
        self.unfinished[limit] = f"The search for later fixes {limit}, so there may be more."


def _edit(added: Sequence[bytes], removed: Sequence[bytes]) -> _LineChange:
    return tuple(with_words(added)), tuple(with_words(removed))


def _is_code(path: str) -> bool:
    return facts_of(path).kind not in ("test", "docs")


def _old_lines(hunk: DiffHunk) -> range:
    return range(hunk.old_start, hunk.old_start + len(hunk.removed))


def _is_cosmetic(repo: Repo, file: FileDiff, hunks: list[DiffHunk]) -> bool:
    if all(keeps_meaning(file.path, hunk) for hunk in hunks):
        return True
    # A file that clearly gained or lost code need not be parsed.
    sizes = [len(without_space(b"".join(side))) for side in (file.added_lines, file.removed_lines)]
    return (min(sizes) * 2 >= max(sizes) or max(sizes) < 400) and only_reformats(repo, file)

"""Finds the source commits of a backport that was made by hand, from what its messages say."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from backport.apply import Pick
from backport.git import Repo
from backport.git.history import Logged, changes, log
from backport.model import CommitId
from backport.plan import messages
from backport.plan.order import HistoryOrder
from backport.plan.selection import pick_of

# A number in other company, as in "broken since #123", is no claim to have carried that PR.
_CARRIES = re.compile(r"back-?port|cherry.?pick|\b(?:pick|port|sync)(?:s|ed)?\b", re.I)
_LISTED = re.compile(r"\(#\d+\)|^\s*[-*]?\s*(?:#\d+|\S+/pull/\d+)[\s,.]*$")


class Originals(Struct):
    picks: list[Pick] = []
    """In history order."""
    carried: dict[CommitId, list[str]] = {}
    """The source commits of each commit of the backport."""
    notes: list[str] = []
    unknown: list[str] = []
    """Ids that a trailer names and the clone lacks."""


def find_originals(
    repo: Repo,
    base: str,
    head: str,
    source_tip: Callable[[], str],
    find: Callable[[str], str | None] | None = None,
) -> Originals:
    """`source_tip` is called only if trailers do not do. `find` may fetch the commit it seeks."""
    found = Originals()
    commits = [commit for commit in log(repo, head, f"^{base}") if not commit.is_merge]
    search = _Search(repo, base, source_tip, {commit.sha for commit in commits})
    for commit in commits:
        named = []
        for text in messages.picked_from(commit.message):
            if sha := (find or repo.find)(text):
                named.append(sha)
            else:
                found.unknown.append(text)
        if not named:
            named = list(search.by_message(commit))
            ids = ", ".join(sha[:9] for sha in dict.fromkeys(named))
            found.notes.append(
                f"{commit.sha[:9]} is taken to carry {ids}, by PR number or subject."
                if named
                else f"{commit.sha[:9]} names no source commit."
            )
        found.carried[commit.sha] = list(dict.fromkeys(named))
    unique = list(dict.fromkeys(sha for shas in found.carried.values() for sha in shas))
    ordered = HistoryOrder(repo, unique, base).sort(unique)
    found.picks = _without_repeats([pick_of(repo, sha) for sha in ordered])
    return found


def _without_repeats(picks: Sequence[Pick]) -> list[Pick]:
    """A pick of a pick has two trailers, which name one change."""
    ids = [text for pick in picks for text in messages.picked_from(pick.commit.text)]
    return [pick for pick in picks if not pick.commit.sha.startswith(tuple(ids))]


class _Search:
    def __init__(self, repo: Repo, base: str, source_tip: Callable[[], str], own: set[str]) -> None:
        self._repo = repo
        self._base = base
        self._source_tip = source_tip
        self._own = own

    @cached_property
    def _commits(self) -> list[Logged]:
        commits = log(self._repo, self._source_tip(), f"^{self._base}")
        return [commit for commit in commits if commit.sha not in self._own]

    @cached_property
    def _by_number(self) -> dict[int, list[CommitId]]:
        numbers = messages.pull_requests(self._commits)
        found = defaultdict(list)
        for commit in self._commits:
            if commit.sha in numbers and not commit.is_merge:
                found[numbers[commit.sha]].append(commit.sha)
        return found

    @cached_property
    def _by_title(self) -> dict[str, list[CommitId]]:
        found = defaultdict(list)
        for commit in self._commits:
            if not commit.is_merge and (title := messages.title(commit.subject)):
                found[title].append(commit.sha)
        return found

    def by_message(self, commit: Logged) -> Iterator[str]:
        lines = commit.message.split("\n")
        claims = "\n".join(line for line in lines if _CARRIES.search(line) or _LISTED.search(line))
        numbered = [self._by_number.get(n, []) for n in sorted(messages.numbers(claims))]
        if shas := [sha for group in numbered for sha in group]:
            yield from shas
            return
        # Subjects such as "Fix typo" recur, so one counts only with the most files in common.
        for titles in ({messages.title(commit.subject)}, messages.listed_titles(commit.message)):
            best = [
                self._nearest(commit, self._by_title.get(title, [])) for title in sorted(titles)
            ]
            if any(best):
                yield from filter(None, best)
                return

    def _nearest(self, commit: Logged, shas: Sequence[str]) -> str | None:
        if not shas:
            return None
        listing = changes(self._repo, [commit.sha, *shas], hunks=False)
        names = {sha: {file.path.rpartition("/")[2] for file in files} for sha, files in listing}
        best = max(reversed(shas), key=lambda sha: len(names[sha] & names[commit.sha]))
        return best if names[best] & names[commit.sha] else None

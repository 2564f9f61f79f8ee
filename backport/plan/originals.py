"""Finds the source commits of a backport that was made by hand, from what its messages say."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct

from backport.apply import Pick
from backport.git import Repo
from backport.git.history import Logged, changes, log
from backport.model import CommitId
from backport.phrases import short
from backport.plan import messages
from backport.plan.order import HistoryOrder
from backport.plan.selection import pick_of

# Without such a word, as in "broken since #123", a number does not name a backported PR.
_BACKPORT_WORD = re.compile(r"back-?port|cherry.?pick|\b(?:pick|port|sync)(?:s|ed)?\b", re.I)
_LISTED = re.compile(r"\(#\d+\)|^\s*[-*]?\s*(?:#\d+|\S+/pull/\d+)[\s,.]*$")

_SourceIndex = dict[int | str, list[CommitId]]
"""The source's commits by PR number and by title."""


class Originals(Struct):
    picks: list[Pick] = []
    """In history order."""
    sources: dict[CommitId, list[str]] = {}
    """The source commits of each commit of the backport."""
    notes: list[str] = []
    unknown: list[str] = []
    """Ids that a trailer names and the clone does not have."""


def find_originals(
    repo: Repo,
    base: str,
    head: str,
    source_tip: Callable[[], str],
    find: Callable[[str], str | None] | None = None,
) -> Originals:
    """Find the source commits of `base..head`.

    `source_tip` is called only if the trailers are not enough. `find` may fetch a commit.
    """
    found = Originals()
    commits = [commit for commit in log(repo, head, f"^{base}") if not commit.is_merge]
    index = None
    for commit in commits:
        named = []
        for text in messages.picked_from(commit.message):
            if sha := (find or repo.find)(text):
                named.append(sha)
            else:
                found.unknown.append(text)
        if not named:
            if index is None:
                index = _index(log(repo, source_tip(), f"^{base}"), {c.sha for c in commits})
            named = _find_by_message(repo, index, commit)
            ids = ", ".join(short(sha) for sha in dict.fromkeys(named))
            found.notes.append(
                f"{short(commit.sha)} seems to be a backport of {ids}, by PR number or subject."
                if named
                else f"{short(commit.sha)} names no source commit."
            )
        found.sources[commit.sha] = list(dict.fromkeys(named))
    unique = list(dict.fromkeys(sha for shas in found.sources.values() for sha in shas))
    picks = [pick_of(repo, sha) for sha in HistoryOrder(repo, unique, base).sort(unique)]
    # A pick of a pick has two trailers, which name one change.
    repeats = tuple(text for pick in picks for text in messages.picked_from(pick.commit.text))
    found.picks = [pick for pick in picks if not pick.commit.sha.startswith(repeats)]
    return found


def _index(history: list[Logged], excluded: set[str]) -> _SourceIndex:
    commits = [commit for commit in history if commit.sha not in excluded]
    numbers = messages.pull_requests(commits)
    index: _SourceIndex = defaultdict(list)
    for commit in commits:
        for key in (numbers.get(commit.sha), messages.title(commit.subject)):
            if key and not commit.is_merge:
                index[key].append(commit.sha)
    return index


def _find_by_message(repo: Repo, index: _SourceIndex, commit: Logged) -> list[str]:
    lines = commit.message.split("\n")
    text = "\n".join(line for line in lines if _BACKPORT_WORD.search(line) or _LISTED.search(line))
    shas: list[str] = [sha for number in sorted(messages.numbers(text)) for sha in index[number]]
    if shas:
        return shas
    for titles in ({messages.title(commit.subject)}, messages.listed_titles(commit.message)):
        best = [_most_similar(repo, commit, index[title]) for title in sorted(titles)]
        if any(best):
            return list(filter(None, best))
    return []


def _most_similar(repo: Repo, commit: Logged, shas: Sequence[str]) -> str | None:
    """The one of `shas` with the most files in common, since a subject like "Fix typo" repeats."""
    if not shas:
        return None
    listing = changes(repo, [commit.sha, *shas], hunks=False)
    names = {sha: {file.path.rpartition("/")[2] for file in files} for sha, files in listing}
    best = max(reversed(shas), key=lambda sha: len(names[sha] & names[commit.sha]))
    return best if names[best] & names[commit.sha] else None

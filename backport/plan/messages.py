"""What commit messages say about other commits and pull requests."""

import re
from collections.abc import Sequence

from backport.git.history import Logged

_TRAILER = re.compile(r"cherry[- ]picked from(?: commit)? ([0-9a-f]{7,64})", re.I)
_REVERTS = re.compile(r"reverts (?:commit )?([0-9a-f]{7,64})", re.I)
_FIXES = re.compile(r"^fixes:? (?:commit )?([0-9a-f]{7,64})", re.I | re.M)
_REVERT_SUBJECT = re.compile(r'(?:\[[^]]*\]\s*|\w+:\s*)*revert\W*?"(.*)"', re.I)
_OWN_NUMBER = re.compile(r"^Merge pull request (?:#(\d+) |'.*' \(#(\d+)\) from)|\(#(\d+)\)$")
_NUMBER = re.compile(r"(?:#|/pull/|\bgh-)(\d+)")
_DECORATION = re.compile(r"\(#\d+\)|\[[^]]*\]|^\W*(?:backport|cherry.?pick)\w*\W+", re.I)
# A bullet, a line of `git log --oneline`, or one of `git merge --squash`.
_LISTED = re.compile(r"\n(?: *[*-] +|[0-9a-f]{7,40} +| {4})(.+)")
_COMMIT_ID = re.compile(r"\b[0-9a-f]{7,64}\b")


def picked_from(message: str) -> list[str]:
    """The ids, perhaps short, in `(cherry picked from commit ...)` lines."""
    return _TRAILER.findall(message)


def own_number(subject: str) -> int | None:
    """The pull request that a forge wrote into the subject when it squashed or merged."""
    found = _OWN_NUMBER.search(subject)
    return int(found[found.lastindex or 0]) if found else None


def numbers(message: str) -> set[int]:
    return {int(number) for number in _NUMBER.findall(message) if len(number) < 10}


def names_commit(message: str, sha: str) -> bool:
    return any(map(sha.startswith, _COMMIT_ID.findall(message)))


def has_fixes_line(commit: Logged, sha: str) -> bool:
    """Whether it has a line such as `Fixes: 422816e45 ("Add nms")`."""
    return any(map(sha.startswith, _FIXES.findall(commit.message)))


def title(subject: str) -> str:
    """A subject without what porting adds: numbers, `[2.x]`, case and punctuation."""
    return " ".join(re.findall(r"\w+", _DECORATION.sub(" ", subject).casefold()))


def listed_titles(message: str) -> list[str]:
    """The subjects that the body of a squash commit may list."""
    return list(dict.fromkeys(filter(None, map(title, _LISTED.findall(message)))))


def is_revert(commit: Logged) -> bool:
    """Whether it says it is a revert. A revert among a squash's listed steps does not count."""
    own_text = commit.message.partition("\n* ")[0]
    return bool(_REVERTS.search(own_text) or _REVERT_SUBJECT.match(commit.subject))


def reverts(later: Logged, earlier: Logged) -> bool:
    """Whether `later` says that it reverts `earlier`."""
    if any(map(earlier.sha.startswith, _REVERTS.findall(later.message))):
        return True
    # The id in a revert that was itself ported, or that undid a merge, is another commit's.
    quoted = _REVERT_SUBJECT.match(later.subject)
    return quoted is not None and title(quoted[1]) == title(earlier.subject)


def pull_requests(commits: Sequence[Logged]) -> dict[str, int]:
    """The pull request of each commit: from its subject, else from the merge that brought it."""
    found: dict[str, int] = {c.sha: number for c in commits if (number := own_number(c.subject))}
    waiting: dict[str, Logged] = {commit.sha: commit for commit in commits}
    mainline = []
    sha = commits[-1].sha if commits else ""
    while commit := waiting.pop(sha, None):
        mainline.append(commit)
        sha = commit.parents[0] if commit.parents else ""
    for merge in reversed(mainline):
        queue = list(merge.parents[1:])
        while queue:
            if commit := waiting.pop(queue.pop(), None):
                queue += commit.parents
                if merge.sha in found:
                    found.setdefault(commit.sha, found[merge.sha])
    return found

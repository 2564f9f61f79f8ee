"""The names of a backport's branch and pull request. A rerun finds them by these names."""

import hashlib

from backport.config.pr import PLACEHOLDER, PullRequestConfig
from backport.model import CommitId
from backport.phrases import count, short
from backport.report.wording import one_line
from backport.results import Candidate

LONGEST_TITLE = 240


def fill(template: str, **fields: str) -> str:
    return PLACEHOLDER.sub(lambda found: fields[found[1]], template)


def branch_name(backport: Candidate, config: PullRequestConfig) -> str:
    return fill(config.branch, target=backport.branch, id=_identifier(backport))


def title(backport: Candidate, config: PullRequestConfig, source_title: str | None = None) -> str:
    subject = source_title or _subject(backport)
    text = fill(config.title, target=backport.branch, id=_identifier(backport), subject=subject)
    text = one_line(text)
    return text if len(text) <= LONGEST_TITLE else text[: LONGEST_TITLE - 1] + "…"


def _requested_commits(backport: Candidate) -> list[CommitId]:
    """Return the source commits, without added prerequisites and fixes, which change no name."""
    added = {
        related.sha for related in (*backport.prerequisites, *backport.fixes) if related.picked
    }
    sources = [commit.source for commit in backport.commits]
    return [source for source in sources if source not in added] or sources


def _identifier(backport: Candidate) -> str:
    if backport.source_pr:
        return f"pr-{backport.source_pr}"
    sources = _requested_commits(backport) or [backport.head or CommitId("")]
    if len(sources) == 1:
        return short(sources[0])
    # Two sets of commits with the same last commit must not share a branch.
    digest = hashlib.sha256(" ".join(sorted(sources)).encode()).hexdigest()
    return f"{short(sources[-1])}-{digest[:6]}"


def _subject(backport: Candidate) -> str:
    sources = _requested_commits(backport)
    subjects = [commit.subject for commit in backport.commits if commit.source in sources]
    if len(subjects) > 1:
        return f"{subjects[0]} and {count(len(subjects) - 1, 'more commit')}"
    return subjects[0] if subjects else "Backport"

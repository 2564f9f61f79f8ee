"""The names of a backport's branch and pull request. A rerun finds them by these names."""

import hashlib

from backport.config.pr import PLACEHOLDER, PullRequestConfig
from backport.model import Target
from backport.report.wording import count, one_line, short

LONGEST_TITLE = 240


def fill(template: str, **fields: str) -> str:
    return PLACEHOLDER.sub(lambda found: fields[found[1]], template)


def branch_name(target: Target, config: PullRequestConfig) -> str:
    return fill(config.branch, target=target.branch, id=_identifier(target))


def title(target: Target, config: PullRequestConfig, source_title: str | None = None) -> str:
    subject = source_title or _subject(target)
    text = one_line(
        fill(config.title, target=target.branch, id=_identifier(target), subject=subject)
    )
    return text if len(text) <= LONGEST_TITLE else text[: LONGEST_TITLE - 1] + "…"


def _asked_for(target: Target) -> list[str]:
    """Adding prerequisites or fixes to a backport leaves it the same backport."""
    added = {related.sha for related in (*target.prerequisites, *target.fixes) if related.picked}
    sources = [commit.source for commit in target.commits]
    return [source for source in sources if source not in added] or sources


def _identifier(target: Target) -> str:
    if target.source_pr:
        return f"pr-{target.source_pr}"
    sources = _asked_for(target) or [target.head or ""]
    if len(sources) == 1:
        return short(sources[0])
    # Two sets of commits that end alike must not share a branch.
    digest = hashlib.sha256(" ".join(sorted(sources)).encode()).hexdigest()
    return f"{short(sources[-1])}-{digest[:6]}"


def _subject(target: Target) -> str:
    asked_for = _asked_for(target)
    subjects = [commit.subject for commit in target.commits if commit.source in asked_for]
    if len(subjects) > 1:
        return f"{subjects[0]} and {count(len(subjects) - 1, 'more commit')}"
    return subjects[0] if subjects else "Backport"

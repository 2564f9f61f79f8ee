"""`[pr]`: the forge, the branch and the pull request."""

from backport.config.section import Section


class PullRequestConfig(Section, frozen=True):
    labels: list[str] = []
    reviewers: list[str] = []
    assignees: list[str] = []
    draft: bool = False
    push_remote: str | None = None
    """The remote of a fork to push the branch to."""

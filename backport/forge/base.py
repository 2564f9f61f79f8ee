"""What the pipeline asks of any forge."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from backport.config.pr import PullRequestConfig
from backport.model import MergedPullRequest
from backport.results import Results

# GitHub's limit, which the other forges exceed.
LONGEST_BODY = 65_536


@dataclass(frozen=True)
class Submitted:
    url: str
    warnings: tuple[str, ...] = ()
    """What could not be set on a pull request that was opened all the same."""


@dataclass(frozen=True)
class Published:
    """An open pull request."""

    base_branch: str
    head_branch: str
    report: Results | None
    """What we last said about it, which may be of an earlier head."""
    number: int | None = None


class Forge(ABC):
    def check_access(self) -> None:  # noqa: B027
        """Raise, before any long work, if a pull request could not be opened."""

    def merged_pull_request(self, number: int) -> MergedPullRequest | None:
        """None where the forge knows no pull requests."""
        return None

    def before_push(self, results: Results, config: PullRequestConfig) -> None:  # noqa: B027
        """Withdraw what the pull request claims, if the push is about to make it untrue."""

    @abstractmethod
    def submit(self, results: Results, config: PullRequestConfig) -> Submitted:
        """Open the pull request of a pushed branch, or update the one that is open."""

    @abstractmethod
    def published(self, head: str, branch: str | None) -> Published | None:
        """The open pull request whose head is this commit, into `branch` if that is known."""

    def update(self, pull: Published, results: Results, config: PullRequestConfig) -> Submitted:
        """Report on an open pull request, whoever opened it."""
        return self.submit(results, config)

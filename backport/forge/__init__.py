"""Where pull requests live: GitHub, Gitea, Forgejo, or a local file."""

from backport.config.pr import PullRequestConfig
from backport.forge.base import Forge
from backport.git import Repo

__all__ = ["Forge", "open_forge"]


def open_forge(repo: Repo, remote: str | None, config: PullRequestConfig) -> Forge:
    from backport.forge.local import LocalForge

    return LocalForge(repo.git_dir / "backport" / "pull-requests")

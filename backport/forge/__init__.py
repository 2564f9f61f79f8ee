"""Opens and updates pull requests on GitHub, Gitea or Forgejo, or in a local file."""

from backport.config.pr import PullRequestConfig
from backport.errors import UsageError
from backport.forge.address import locate, parse_url
from backport.forge.base import Forge
from backport.git import Repo

__all__ = ["Forge", "open_forge"]


def open_forge(repo: Repo, remote: str | None, config: PullRequestConfig) -> Forge:
    """Return the remote's forge, without a request. Imports are late because PyGithub is slow."""
    address = locate(remote_url(repo, remote), config)
    if not address:
        from backport.forge.local import LocalForge

        return LocalForge(repo.git_dir / "backport" / "pull-requests")
    from backport.forge.hosted import HostedForge

    fork = _fork(repo, config.push_remote) if config.push_remote not in (None, remote) else None
    if address.kind == "gitea":
        from backport.forge.gitea import Gitea

        return HostedForge(Gitea(address), fork, config.trusted_apps)
    from backport.forge.github import GitHub

    return HostedForge(GitHub(address), fork, config.trusted_apps)


def remote_url(repo: Repo, remote: str | None) -> str:
    """Return the remote's URL, or an empty string if there is no such remote."""
    if not remote:
        return ""
    done = repo.attempt("remote", "get-url", "--", remote)
    return "" if done.code else done.out.decode(errors="replace").strip()


def _fork(repo: Repo, remote: str | None) -> str:
    url = parse_url(remote_url(repo, remote))
    if not url:
        raise UsageError(
            f"`pr.push-remote` is {remote!r}, which is not the remote of a fork on the forge.",
            "Add it with `git remote add NAME URL`.",
        )
    return url.repository

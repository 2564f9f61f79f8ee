"""Where a backport's branch is pushed, which need not be where the project is fetched from."""

import os

from backport.git.isolation import Settings, config_variables
from backport.git.remote import Remote
from backport.git.repo import Repo

_ALIAS = "backport-push-url:"


def push_remote(
    repo: Repo, chosen: str | None, usual: str | None, branch: str | None
) -> str | None:
    """Name a branch's remote: the `chosen` one, else that of `git push`, else the `usual`."""
    settings = dict(repo.settings)
    named = (settings.get(f"branch.{branch}.pushremote"), settings.get("remote.pushdefault"))
    # A global setting may name a remote that this clone does not have.
    return chosen or next((name for name in named if name in repo.remotes), usual)


def remote_url(repo: Repo, remote: str | None, *, push: bool = False) -> str:
    """Return the URL that git fetches from or pushes to, or nothing if there is no such remote."""
    if not remote:
        return ""
    done = repo.attempt("remote", "get-url", *(["--push"] if push else []), "--", remote)
    return "" if done.code else os.fsdecode(done.out).strip()


def other_push_url(repo: Repo, remote: str | None) -> str | None:
    """Return the URL that a remote pushes to, unless it also fetches from there."""
    if not any(key.endswith((".pushurl", ".pushinsteadof")) for key, _ in repo.settings):
        return None
    url = remote_url(repo, remote, push=True)
    return url if url != remote_url(repo, remote) else None


def settings_for_remote(repo: Repo, settings: Settings) -> dict[str, str]:
    """Make the variables that add settings to a command which also gets the credentials."""
    earlier = int({**os.environ, **repo.credentials}.get("GIT_CONFIG_COUNT") or 0)
    return config_variables(settings, after=earlier)


class Destination(Remote):
    """A remote's branches as a push finds them. `git ls-remote` would ask its fetch URL."""

    def __init__(self, repo: Repo, name: str) -> None:
        super().__init__(repo, name)
        if url := other_push_url(repo, name):
            # Given as it is, the URL would be rewritten a second time, and `ps` would show it.
            self._address = _ALIAS
            self._env = settings_for_remote(repo, [(f"url.{url}.insteadOf", _ALIAS)])

"""Where CI gets backport from. It is on no package index, so this is learnt or told."""

import json
import re
from dataclasses import dataclass
from importlib import metadata
from urllib.parse import urlsplit

from backport.errors import UsageError
from backport.forge.address import parse_url
from backport.secrets import redact

LOCAL_ACTION = ".github/actions/backport"


@dataclass(frozen=True)
class Origin:
    action: str | None = None
    """`owner/name@ref` of a copy of this project on the forge."""
    package: str | None = None
    """What pip installs. With neither, a repository variable says so."""


def told(action: str | None, package: str | None) -> Origin:
    if action and not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+", action):
        raise UsageError(f"{action!r} is not an action.", "Write it as owner/name@commit.")
    if package and (_has_credentials(package) or re.search(r"\$\{\{|[\r\n]", package)):
        raise UsageError(
            "--package would put credentials or an expression into the workflows.",
            "Give a plain URL or path, and let the runner's git or pip config sign in.",
        )
    return Origin(action, package) if action or package else learnt(_direct_url())


def learnt(record: str | None) -> Origin:
    """From pip's record of where this installation came from (PEP 610)."""
    found = json.loads(record or "{}")
    url = found.get("url", "")
    if urlsplit(url).scheme not in ("http", "https", "ssh") or _has_credentials(url):
        return Origin()
    if commit := found.get("vcs_info", {}).get("commit_id"):
        if (remote := parse_url(url)) and remote.host == "github.com":
            return Origin(action=f"{remote.repository}@{commit}")
        return Origin(package=f"{found['vcs_info']['vcs']}+{url}@{commit}")
    return Origin(package=url)


def _direct_url() -> str | None:
    return metadata.distribution("op-backport").read_text("direct_url.json")


def _has_credentials(url: str) -> bool:
    public = url.replace("ssh://git@", "ssh://")
    return redact(public) != public

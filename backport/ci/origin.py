"""Finds where CI installs backport from, since it is on no package index."""

import json
import re
from importlib import metadata
from urllib.parse import urlsplit

from msgspec import Struct

from backport.errors import UsageError
from backport.forge.address import parse_url
from backport.secrets import redact

LOCAL_ACTION = ".github/actions/backport"


class Origin(Struct, frozen=True):
    action: str | None = None
    """`owner/name@ref` of a copy of this project on the forge."""
    package: str | None = None
    """What pip installs. If both are None, a repository variable names the package."""


def choose_origin(action: str | None, package: str | None) -> Origin:
    """Return the origin that the flags name, or else the one that pip recorded."""
    if action and not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+", action):
        raise UsageError(f"{action!r} is not an action.", "Write it as owner/name@commit.")
    if package and (_has_credentials(package) or re.search(r"\$\{\{|[\r\n]", package)):
        raise UsageError(
            "--package would put credentials or an expression into the workflows.",
            "Give a plain URL or path, and let the runner's git or pip config sign in.",
        )
    if action or package:
        return Origin(action, package)
    return from_pip_record(metadata.distribution("op-backport").read_text("direct_url.json"))


def from_pip_record(record: str | None) -> Origin:
    """Read pip's record of where this installation came from (PEP 610)."""
    found = json.loads(record or "{}")
    url = found.get("url", "")
    if urlsplit(url).scheme not in ("http", "https", "ssh") or _has_credentials(url):
        return Origin()
    if commit := found.get("vcs_info", {}).get("commit_id"):
        if (remote := parse_url(url)) and remote.host == "github.com":
            return Origin(action=f"{remote.repository}@{commit}")
        return Origin(package=f"{found['vcs_info']['vcs']}+{url}@{commit}")
    return Origin(package=url)


def _has_credentials(url: str) -> bool:
    public = url.replace("ssh://git@", "ssh://")
    return redact(public) != public

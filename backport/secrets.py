"""Keeps the tokens of forges and CI systems, and the resolver's keys, out of children and logs."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache

_SYSTEMS = """GH GITHUB GHE GITEA FORGEJO CODEBERG GL GITLAB GLAB GITEE GITCODE ATOMGIT BITBUCKET
GERRIT SRHT GIT BACKPORT CI ACTIONS INPUT RUNNER BUILDKITE CIRCLE CIRCLECI DRONE WOODPECKER TRAVIS
JENKINS TEAMCITY APPVEYOR CIRRUS SEMAPHORE DEVOPS ADO VSS"""
_SECRETS = "TOKEN ACCESSTOKEN PAT AUTH PASSWORD SECRET JWT PRIVATE_KEY API_KEY"
_TOKEN_NAME = re.compile(
    rf"(\w+_)?({'|'.join(_SYSTEMS.split())})_(\w+_)?({'|'.join(_SECRETS.split())})(_V?\d+)?"
    r"|SYSTEM_ACCESSTOKEN",
    re.IGNORECASE,
)
# GitHub's and GitLab's tokens can be recognised by their prefix, whatever the variable is called.
_TOKEN_VALUE = re.compile(r"(gh[pousr]_|github_pat_|gl(pat|cbt|dt|ptt|rt)-)[\w.-]{20,}")
_INLINE_GIT_CONFIG = re.compile(r"GIT_CONFIG_(PARAMETERS|COUNT|KEY_\d+|VALUE_\d+)")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
# A placeholder such as "x" would otherwise damage every message.
_SHORTEST_TOKEN = 8
# Like the environment that it describes, this belongs to the whole process.
_resolver_keys: set[str] = set()


def hide_resolver_keys(names: Iterable[str]) -> None:
    """Treat these variables as tokens from now on."""
    _resolver_keys.update(names)


def resolver_keys() -> list[str]:
    return sorted(_resolver_keys.intersection(os.environ))


def resolver_environment(names: Iterable[str]) -> dict[str, str]:
    """Return the variables of these names, except any that holds a token of a forge or of CI."""
    tokens = [value.strip() for name, value in os.environ.items() if _holds_token(name, value)]
    tokens = [token for token in tokens if len(token) >= _SHORTEST_TOKEN]
    values = {name: os.environ[name] for name in names if name in os.environ}
    return {name: value for name, value in values.items() if not any(t in value for t in tokens)}


def is_token_name(name: str) -> bool:
    return bool(_TOKEN_NAME.fullmatch(name))


def token_variables() -> list[str]:
    """List the variables of our environment that hold a token or one of the resolver's keys."""
    items = os.environ.items()
    return [name for name, value in items if name in _resolver_keys or _holds_token(name, value)]


@lru_cache(maxsize=1024)
def _holds_token(name: str, value: str) -> bool:
    return is_token_name(name) or bool(_TOKEN_VALUE.fullmatch(value.strip()))


def _tokens() -> list[str]:
    values = (os.environ[name].strip() for name in token_variables())
    return [value for value in values if len(value) >= _SHORTEST_TOKEN]


def environment_without_tokens() -> dict[str, str]:
    """Copy our environment, without tokens, copies of them and git's inline config."""
    tokens, names = _tokens(), token_variables()
    return {
        name: value
        for name, value in os.environ.items()
        if not (name in names or _INLINE_GIT_CONFIG.fullmatch(name))
        and not any(token in value for token in tokens)
    }


def has_token(text: str) -> bool:
    return any(token in text for token in _tokens())


def redact_tokens(text: str) -> str:
    for token in _tokens():
        text = text.replace(token, "***")
    return text


def redact(text: str) -> str:
    """Hide tokens, and the credentials of URLs."""
    return _URL_CREDENTIALS.sub("***@", redact_tokens(text))

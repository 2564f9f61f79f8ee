"""Keeps the tokens of forges and CI systems away from child processes, logs and reports."""

import os
import re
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


def token_variables() -> list[str]:
    """List the variables of our environment that hold a token."""
    return [name for name, value in os.environ.items() if _holds_token(name, value)]


@lru_cache(maxsize=1024)
def _holds_token(name: str, value: str) -> bool:
    return bool(_TOKEN_NAME.fullmatch(name) or _TOKEN_VALUE.fullmatch(value.strip()))


def _tokens() -> list[str]:
    values = (os.environ[name].strip() for name in token_variables())
    return [value for value in values if len(value) >= _SHORTEST_TOKEN]


def environment_without_tokens() -> dict[str, str]:
    """Copy our environment, without tokens, copies of them and git's inline config."""
    tokens = _tokens()
    return {
        name: value
        for name, value in os.environ.items()
        if not (_holds_token(name, value) or _INLINE_GIT_CONFIG.fullmatch(name))
        and not any(token in value for token in tokens)
    }


def redact_tokens(text: str) -> str:
    for token in _tokens():
        text = text.replace(token, "***")
    return text


def redact(text: str) -> str:
    """Hide tokens, and the credentials of URLs."""
    return _URL_CREDENTIALS.sub("***@", redact_tokens(text))

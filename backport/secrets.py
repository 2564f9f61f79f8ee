"""Keeps forge tokens away from child processes, logs and reports."""

import os
import re

_TOKEN_VARIABLE = re.compile(
    r"(GH|GITHUB|GITEA|FORGEJO|BACKPORT|INPUT|ACTIONS)_(\w+_)?TOKEN|GIT_CONFIG_PARAMETERS"
)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
# A placeholder such as "x" would otherwise mangle every message.
_SHORTEST_TOKEN = 8


def token_variables() -> list[str]:
    """The names in our environment that hold a forge token."""
    return [
        name for name in os.environ if name.endswith("TOKEN") and _TOKEN_VARIABLE.fullmatch(name)
    ]


def _tokens() -> list[str]:
    values = (os.environ[name] for name in token_variables())
    return [value for value in values if len(value) >= _SHORTEST_TOKEN]


def environment_without_tokens() -> dict[str, str]:
    """Our environment, less forge tokens, copies of them and git's inline config."""
    tokens = _tokens()
    return {
        name: value
        for name, value in os.environ.items()
        if not _TOKEN_VARIABLE.fullmatch(name)
        and not re.fullmatch(r"GIT_CONFIG_(COUNT|KEY_\d+|VALUE_\d+)", name)
        and not any(token in value for token in tokens)
    }


def redact(text: str) -> str:
    """Hide tokens, and the credentials of URLs."""
    for token in _tokens():
        text = text.replace(token, "***")
    return _URL_CREDENTIALS.sub("***@", text)

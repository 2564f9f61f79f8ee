"""The branches that a config counts as targets."""

import re
from collections.abc import Iterable

from backport.config.branches import is_pattern, looks_like_release, matches, newest_first
from backport.config.pr import PLACEHOLDER
from backport.config.schema import Config

_FIELDS = {"target": r".+", "id": r"(?:pr-\d+|sync[\w.-]*|[0-9a-f]{9}(?:-[0-9a-f]{6})?)"}


def is_release(name: str, config: Config) -> bool:
    """Whether the config names this branch as a target, or its name is that of a release."""
    if name == config.source:
        return False
    if name in (*config.branches, *config.branch):
        return True
    is_matched = any(matches(name, pattern) for pattern in config.branches)
    return (is_matched or looks_like_release(name)) and not _is_backport(name, config)


def expand(wanted: Iterable[str], existing: Iterable[str], config: Config) -> list[str]:
    """Replace each pattern with the branches that it matches, newest first. Names stay."""
    names = [n for n in existing if n != config.source]
    found = []
    for each in wanted:
        if is_pattern(each):
            matched = (n for n in names if matches(n, each) and not _is_backport(n, config))
            found += newest_first(matched)
        else:
            found.append(each)
    return list(dict.fromkeys(found))


def _is_backport(name: str, config: Config) -> bool:
    """Whether we made this branch. With `branch = "{target}-{id}"` it looks like its target."""
    parts = PLACEHOLDER.split(config.pr.branch)
    shape = "".join(_FIELDS[part] if n % 2 else re.escape(part) for n, part in enumerate(parts))
    return bool(re.fullmatch(shape, name))

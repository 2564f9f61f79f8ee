"""Small parts of messages."""

import re
from collections.abc import Iterable

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


def short(object_id: str) -> str:
    return object_id[:9]


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[str], most: int = 3) -> str:
    """List the first few of `names`, each once, and how many more there are."""
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:most]) + (f" and {len(unique) - most} more" if unique[most:] else "")


def place(path: str, line: int | None) -> str:
    return f"{path}:{line}" if line else path


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)

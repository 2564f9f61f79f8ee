"""Argument forms that several ops share."""

from collections.abc import Sequence

IntOrPair = int | Sequence[int]


def pair(name: str, value: IntOrPair) -> tuple[int, int]:
    """(height, width) from one number or two."""
    if not isinstance(value, Sequence):
        return value, value
    if len(value) != 2:
        raise ValueError(f"{name} must be one number or two, got {value!r}")
    return value[0], value[1]

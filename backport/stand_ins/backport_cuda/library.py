"""Loads the emulator's library, and reads what it saw."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from dataclasses import dataclass, field
from typing import Iterator

NAME = "libemulator.so"
FAULTS = (
    "a kernel reads outside the memory that it was given",
    "a kernel writes outside the memory that it was given",
    "a kernel is launched with an invalid configuration",
    "not all threads of a block reach a barrier",
    "several threads update one element without an atomic",
)
_STEPS_PER_SECOND = 80_000_000
_MOST_STEPS, _NO_LIMIT = 10 * _STEPS_PER_SECOND, 2**62
"""Of a test or a call. A gradient check makes thousands of launches."""


class _Controls(ctypes.Structure):
    """As in emulator/runtime/state.h."""

    _fields_ = (
        ("launches", ctypes.c_uint64),
        ("ops", ctypes.c_uint64),
        ("steps_left", ctypes.c_int64),
        ("faults", ctypes.c_uint),
        ("fill", ctypes.c_int),
        ("is_reversed", ctypes.c_int),
        ("is_too_large", ctypes.c_int),
        ("unsupported", ctypes.c_char * 200),
    )


@functools.lru_cache(maxsize=None)
def load() -> ctypes.CDLL:
    library = ctypes.CDLL(NAME, ctypes.RTLD_GLOBAL)
    library.emulator_add_device()
    return library


def _controls() -> _Controls:
    return _Controls.in_dll(load(), "emulator_controls")


def count(kind: str) -> int:
    """Count the `launches`, or the `ops` of torch that ran on the device."""
    return int(getattr(_controls(), kind))


def fill_fresh_memory(byte: int) -> None:
    _controls().fill = byte


def reverse_threads(is_reversed: bool) -> None:
    """Choose the order in which blocks, and the threads of a block, take their turns."""
    _controls().is_reversed = is_reversed


@dataclass
class Recording:
    faults: list[str] = field(default_factory=list)
    unsupported: str = ""
    """What the emulator was asked for and cannot do."""
    is_too_large: bool = False
    """That was too many steps."""
    cost: float = 0
    """In seconds of a usual core. It follows from the steps, so the machine cannot change it."""


@contextlib.contextmanager
def recording() -> Iterator[Recording]:
    """Limit the work of a block, and yield a record that is filled in when it ends."""
    controls, seen = _controls(), Recording()
    controls.faults, controls.is_too_large, controls.unsupported = 0, False, b""
    controls.steps_left = _MOST_STEPS
    load().emulator_forget_error()
    try:
        yield seen
    finally:
        seen.cost = (_MOST_STEPS - controls.steps_left) / _STEPS_PER_SECOND
        controls.steps_left = _NO_LIMIT
        seen.faults = [text for bit, text in enumerate(FAULTS) if controls.faults >> bit & 1]
        seen.unsupported = controls.unsupported.decode()
        seen.is_too_large = bool(controls.is_too_large)

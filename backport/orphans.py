"""Lets `time backport ...` count the builds and tests.

bubblewrap exits without waiting for its child, whose processor time would then be nobody's.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from backport.memory import kept_open, remembered

_SET_SUBREAPER, _GET_SUBREAPER = 36, 37
_POLL_SECONDS, _MOST_POLLS = 0.002, 250


@remembered(1, lasting=True)
def adopt() -> None:
    """Become the parent of orphans, until the command ends."""
    if sys.platform == "linux":
        kept_open(_as_subreaper())


@contextmanager
def _as_subreaper() -> Iterator[None]:
    import ctypes

    prctl, before = ctypes.CDLL(None).prctl, ctypes.c_int()
    prctl(_GET_SUBREAPER, ctypes.byref(before))
    prctl(_SET_SUBREAPER, 1)
    try:
        yield
    finally:
        prctl(_SET_SUBREAPER, before.value)


def wait_for_group(group: int) -> None:
    """Wait briefly for the orphans of a killed group. One may be stuck in a device's driver."""
    with suppress(ChildProcessError):
        for _ in range(_MOST_POLLS):
            if not os.waitpid(-group, os.WNOHANG)[0]:
                time.sleep(_POLL_SECONDS)

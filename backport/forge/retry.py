"""Retries after a temporary error. A whole operation is repeated, never a single write."""

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from backport.errors import ForgeError

PAUSES = (0.5, 2.0, 5.0)
PAUSES_FOR_LAG = (0.5, 1.0, 1.5, 2.0, 5.0, 10.0, 20.0, 20.0)
LONGEST_WAIT = 60.0
_AGAIN = "Run the same command again later; finished work will be reused."
_Value = TypeVar("_Value")


class Refused(ForgeError):
    """The forge rejected the request. A retry will not help."""

    def __init__(self, status: int, cause: str, next_step: str = "") -> None:
        super().__init__(cause, next_step)
        self.status = status


class Transient(ForgeError):
    """A temporary error. The request may or may not have taken effect."""

    def __init__(self, cause: str, wait: float = 0.0) -> None:
        super().__init__(cause, _AGAIN)
        self.wait = wait


class NotYet(ForgeError):
    """The forge processes pushes in the background, and may not have processed ours yet."""

    def __init__(self, cause: str, otherwise: str = "") -> None:
        """`otherwise` is the next step if that delay is not the cause."""
        super().__init__(cause, f"{otherwise} {_AGAIN}".strip())


def with_retries(operation: Callable[[], _Value]) -> _Value:
    """Run `operation`, with retries. It must check what exists before it creates anything."""
    after_faults, after_lag = list(PAUSES), list(PAUSES_FOR_LAG)
    while True:
        try:
            return operation()
        except NotYet:
            if not after_lag:
                raise
            time.sleep(after_lag.pop(0))
        except Transient as fault:
            if not after_faults:
                raise
            if fault.wait > LONGEST_WAIT:
                raise Transient(f"{fault.cause} It asks to wait {fault.wait:.0f} s.") from None
            time.sleep(max(after_faults.pop(0), fault.wait))


def rate_limit_wait(status: int, headers: Mapping[str, str], message: str) -> float | None:
    """Return the seconds that a reply asks us to wait, or None if it is not about a rate limit."""
    if status not in (403, 429):
        return None
    if (after := headers.get("retry-after", "")).isdigit():
        return float(after)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdigit():
        return max(0.0, int(reset) - time.time()) + 1
    # GitHub asks for a minute if it gives no time.
    return LONGEST_WAIT if status == 429 or "rate limit" in message.lower() else None

"""Tries again after a fault that may pass. Whole operations are repeated, never a lone write."""

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from backport.errors import ForgeError

PAUSES = (0.5, 2.0, 5.0)
LONGEST_WAIT = 60.0
_AGAIN = "Run the same command again later; what is done will be reused."
_Value = TypeVar("_Value")


class Refused(ForgeError):
    """The forge understood, and said no."""

    def __init__(self, status: int, cause: str, next_step: str = "") -> None:
        super().__init__(cause, next_step)
        self.status = status


class Transient(ForgeError):
    """The request may or may not have taken effect."""

    def __init__(self, cause: str, wait: float = 0.0) -> None:
        super().__init__(cause, _AGAIN)
        self.wait = wait


def patiently(operation: Callable[[], _Value]) -> _Value:
    """`operation` must be safe to repeat: it looks before it creates anything."""
    for pause in PAUSES:
        try:
            return operation()
        except Transient as fault:
            if fault.wait > LONGEST_WAIT:
                raise Transient(f"{fault.cause} It asks for {fault.wait:.0f} s of rest.") from None
            time.sleep(max(pause, fault.wait))
    return operation()


def rate_limit_wait(status: int, headers: Mapping[str, str], message: str) -> float | None:
    """The seconds that a reply asks us to wait, or None if it is not about a rate limit."""
    if status not in (403, 429):
        return None
    if (after := headers.get("retry-after", "")).isdigit():
        return float(after)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdigit():
        return max(0.0, int(reset) - time.time()) + 1
    # GitHub asks for a minute where it names no time.
    return LONGEST_WAIT if status == 429 or "rate limit" in message.lower() else None

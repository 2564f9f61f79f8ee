"""Runs a check on one input after another, and keeps the shortest input for each fault."""

import random
import signal
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import backport

_LARGE = 20_000
_MOST_GROWTH = 40
"""For ten times the size. Linear time gives 10, and quadratic time 100."""
_NEGLIGIBLE_SECONDS = 0.25
_MOST_SECONDS = 2.0
_Parts = tuple[bytes, bytes, bytes]
"""An input, whose middle part is there many times."""


class TooSlow(BaseException):
    """No reader may catch it."""


class Findings:
    def __init__(self, check: Callable[[bytes], None]) -> None:
        self._check, self._started = check, time.process_time()
        self.inputs = 0
        self.faults: dict[str, _Parts] = {}
        signal.signal(signal.SIGPROF, _stop)

    @property
    def seconds(self) -> float:
        return time.process_time() - self._started

    def try_input(self, data: bytes) -> None:
        self.inputs += 1
        self._timed((data, b"", b""), 0, _MOST_SECONDS)

    def try_growth(self, data: bytes, draw: random.Random) -> None:
        """Repeat a piece of the input, which finds backtracking and deep recursion."""
        self.inputs += 1
        start = draw.randrange(len(data))
        end = start + draw.choice((1, 2, 3, draw.randint(4, 40), draw.randint(4, 40)))
        parts = data[:start], data[start:end], data[end:]
        if (seconds := self._timed(parts, _LARGE // 10, _MOST_SECONDS)) is not None:
            limit = min(max(_MOST_GROWTH * seconds, _NEGLIGIBLE_SECONDS), _MOST_SECONDS)
            self._timed(parts, _LARGE, limit)

    def _timed(self, parts: _Parts, size: int, limit: float) -> float | None:
        """The CPU seconds of the check, or None for a fault."""
        head, piece, tail = parts
        started = time.thread_time()  # With a timer set, the process's own clock is coarse.
        try:
            try:
                signal.setitimer(signal.ITIMER_PROF, limit)
                self._check(head + piece * (size // max(len(piece), 1)) + tail)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except (Exception, TooSlow) as error:
            known = self.faults.get(name := _name(error), parts)
            self.faults[name] = min(known, parts, key=lambda each: len(b"".join(each)))
            return None
        return time.thread_time() - started

    def show(self, name: str, kind: str) -> None:
        counts = f"{len(self.faults)} faults in {self.inputs} {kind} inputs"
        print("FAIL" if self.faults else "ok  ", f"{name}: {counts}, {self.seconds:.0f} s CPU")
        for fault, (head, piece, tail) in sorted(self.faults.items()):
            print(f"  {fault}\n    {head!r}", f"+ {piece!r} * n + {tail!r}" if piece else "")
        print(end="", flush=True)


def _stop(*_: object) -> None:
    raise TooSlow


def _name(error: BaseException) -> str:
    """The kind of an error, and the last line of the product, or else of the check, before it."""
    frames = traceback.extract_tb(error.__traceback__)
    product = Path(backport.__file__).parent
    ours = [frame for frame in frames if Path(frame.filename).is_relative_to(product)]
    last = (ours or [frame for frame in frames if frame.name != _stop.__name__])[-1]
    message = f" ({error})" if isinstance(error, AssertionError) else ""
    place = f"{last.name}, {Path(last.filename).name}:{last.lineno}"
    return f"{type(error).__name__}{message} in {place}"

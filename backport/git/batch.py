"""One git process that answers many requests, since starting git costs more than most answers."""

import subprocess
from collections.abc import Callable
from contextlib import suppress

from backport import secrets


class Batch:
    """Starts at the first request, and again after it has died or been stopped."""

    def __init__(self, start: Callable[[], "subprocess.Popen[bytes]"]) -> None:
        self._start = start
        self._process: subprocess.Popen[bytes] | None = None

    def send(self, request: bytes) -> None:
        process = self._process = self._process or self._start()
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(request)
            process.stdin.flush()

    def read_line(self) -> bytes:
        """Return the next line of an answer, or nothing if git has died."""
        assert self._process and self._process.stdout
        return self._process.stdout.readline()

    def read(self, size: int) -> bytes:
        assert self._process and self._process.stdout
        return self._process.stdout.read(size)

    def stop(self) -> str:
        """Stop the process and return its error output."""
        process, self._process = self._process, None
        if not process:
            return ""
        process.kill()
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.close()
        process.stdin = None
        return secrets.redact(process.communicate()[1].decode(errors="replace").strip())

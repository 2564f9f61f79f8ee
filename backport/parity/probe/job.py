"""What the tool asked for, and the journal that answers it."""

from __future__ import annotations

import json
import os
import re
from typing import Any, NoReturn

_CANNOT_WRITE = 74
"""The exit code that supervisor.py knows this by."""


class Job:
    """Every event is written at once, so that the journal outlives a crash."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self.root: str = os.path.realpath(settings["root"])
        self.skip = set(settings["skip"])
        self.out_of_memory = False
        self._journal = os.open(settings["journal"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._kernel = os.open(settings["kernel_file"], os.O_WRONLY | os.O_CREAT)

    def __getitem__(self, key: str) -> Any:
        return self._settings[key]

    def emit(self, event: str, **fields: Any) -> None:
        if event == "end":
            fields["out_of_memory"] = self.out_of_memory
        line = json.dumps({"event": event, **fields}).encode() + b"\n"
        try:
            while line:
                line = line[os.write(self._journal, line) :]
        except OSError as error:
            _give_up("the journal", error)

    def note_error(self, error: BaseException) -> None:
        """Remember whether memory ran out, since such a result must not be cached."""
        # torch raises a plain RuntimeError for it on the CPU, and before 2.0 on devices too.
        is_torchs = re.search("out of memory|can't allocate memory", str(error))
        self.out_of_memory |= isinstance(error, MemoryError) or bool(is_torchs)

    def store(self, path: str, content: bytes) -> None:
        try:
            with open(path, "wb") as file:
                file.write(content)
        except OSError as error:
            _give_up(path, error)

    def running(self, kernel: str) -> None:
        """Leave the name of the kernel that is running where it can be read after a crash."""
        os.pwrite(self._kernel, kernel.encode().ljust(256), 0)

    def relative(self, path: str | None) -> str | None:
        """The path within the worktree, or None for one outside it."""
        real = os.path.realpath(path) if path and os.path.isabs(path) else ""
        return real[len(self.root) + 1 :] if real.startswith(self.root + os.sep) else None


def _give_up(what: str, error: OSError) -> NoReturn:
    """An exception would land in the project's code, and read as its fault."""
    try:
        os.write(2, f"\nbackport could not write {what}: {error.strerror}\n".encode())
    finally:
        os._exit(_CANNOT_WRITE)

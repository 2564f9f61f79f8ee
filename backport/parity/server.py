"""Keeps one process with torch loaded, of which the probe's runs are forks. See probe/forks.py."""

import os
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from backport import process
from backport.build import Interpreter
from backport.parity.probe.forks import SOCKET
from backport.parity.supervisor import LAUNCHER
from backport.sandbox import Sandbox
from backport.sandbox.access import Access
from backport.temporary import temporary_folder

_POLL_SECONDS = 0.02
_SECONDS_TO_EXIT = 1


@dataclass(frozen=True)
class Server:
    folder: Path
    process: Future[process.Ended]
    access: Access
    inodes: Mapping[Path, int]
    """Of the folders that it can write to. It cannot reach one that was made anew."""

    def can_run(self, job: Sandbox) -> bool:
        """Wait until it takes jobs. If it cannot do this one, the job loads torch itself."""
        while not (self.process.done() or (self.folder / SOCKET).exists()):
            time.sleep(_POLL_SECONDS)
        is_current = _inodes(self.access) == self.inodes
        return not self.process.done() and is_current and self.access.covers(job.access)


def _inodes(access: Access) -> dict[Path, int]:
    return {path: path.stat().st_ino for path, mode in access.changes() if mode == "write"}


@contextmanager
def serving(python: Interpreter, sandbox: Sandbox) -> Iterator[Server | None]:
    """Start the server. Its forks stay in `sandbox`, which must have the folders of all jobs."""
    # No driver survives a fork. Only CUDA's is known to stay closed while torch is imported.
    stand_in = python.stand_in
    if not python.torch or set(python.devices) - {"cpu", "cuda", stand_in and stand_in.device}:
        yield None
        return
    stop = Event()
    with temporary_folder() as folder, ThreadPoolExecutor(1) as pool:
        sandbox = sandbox.allowing(write=[folder])
        inodes = _inodes(sandbox.access)
        running = pool.submit(
            sandbox.run,
            [
                python.path,
                "-u",
                str(LAUNCHER),
                "--serve",
                str(folder),
                *([stand_in.module] if stand_in else []),
            ],
            cwd=folder,
            log=Path(os.devnull),
            watch=lambda _: process.Limit(0) if stop.is_set() else None,
        )
        try:
            yield Server(folder, running, sandbox.access, inodes)
            if (folder / SOCKET).exists():  # If it is killed, nobody counts the time of its forks.
                (folder / SOCKET).unlink()
                wait([running], _SECONDS_TO_EXIT)
        finally:
            stop.set()

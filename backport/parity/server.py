"""Keeps one process with torch loaded, of which the probe's runs are forks. See probe/forks.py."""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from backport import process
from backport.build import Interpreter
from backport.parity.probe.forks import SOCKET
from backport.parity.supervisor import LAUNCHER, probe_environment

_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Server:
    folder: Path
    process: Future[process.Ended]

    def address(self) -> Path | None:
        """Wait until it takes jobs. Return None if it has ended: each run then loads torch."""
        while not self.process.done():
            if (self.folder / SOCKET).exists():
                return self.folder
            time.sleep(_POLL_SECONDS)
        return None


@contextmanager
def serving(python: Interpreter) -> Iterator[Server | None]:
    # Some drivers of accelerators cannot be used after a fork.
    if not python.torch or set(python.devices) != {"cpu"}:
        yield None
        return
    stop = Event()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as pool:
        folder = Path(scratch)
        running = pool.submit(
            process.run,
            [python.path, "-u", str(LAUNCHER), "--serve", scratch],
            cwd=folder,
            env=probe_environment(python.env, folder),
            log=folder / "log",
            watch=lambda _: process.Limit(0) if stop.is_set() else None,
        )
        try:
            yield Server(folder, running)
        finally:
            stop.set()

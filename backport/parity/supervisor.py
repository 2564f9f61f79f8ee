"""Runs the probe, and starts it again after a crash or a hang."""

import json
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from backport import process
from backport.build import Built
from backport.build.diagnostics import first_error
from backport.build.disk import require_space
from backport.errors import FREE_SPACE, BackportError
from backport.parity.probe.job import CANNOT_WRITE, CANNOT_WRITE_MARK
from backport.progress import Update

MOST_RESTARTS = 20
# Starting up imports torch and the project, and may compile an extension on first use.
_LEAST_SECONDS_TO_START = 600
_LAUNCHER = Path(__file__).parent / "probe" / "launch.py"


class Call(msgspec.Struct, tag="call", tag_field="event"):
    """A recorded call."""

    id: str
    kind: str
    module: str
    name: str
    device: str
    test: str
    size: int
    dimensions: list[int]
    """The distinct sizes in its tensors' shapes."""
    grad: bool
    via: list[str]
    over: str
    """The size limit that kept it from being stored, if one did."""

    @property
    def function(self) -> str:
        return f"{self.module}:{self.name}@{self.device}"

    @property
    def is_kernel(self) -> bool:
        return self.kind in ("op", "extension")


class StartEvent(msgspec.Struct, tag="start", tag_field="event"):
    id: str
    limit: float | None = None


class EndEvent(msgspec.Struct, tag="end", tag_field="event"):
    """How one test or one replayed case ended. `stopped` means a crash or a limit."""

    id: str
    outcome: str
    detail: str = ""
    kernels: list[str] = []
    called: bool = False
    lines: dict[str, list[int]] = {}
    seconds: float = 0
    has_values: bool = False
    unstable: list[str] = []
    peer: str = ""
    out_of_memory: bool = False


class DoneEvent(msgspec.Struct, tag="done", tag_field="event"):
    code: int = 0
    foreign: list[str] = []
    kernels: list[str] = []
    left_out: dict[str, int] = {}
    lines: dict[str, list[int]] = {}
    executable: dict[str, tuple[list[int], list[int]]] = {}
    opened: list[str] = []
    variations: dict[str, str] = {}
    """The description of each entry of the probe's `VARIATIONS`."""


class Journal(msgspec.Struct):
    ends: dict[str, EndEvent] = {}
    calls: list[Call] = []
    oversized: list[Call] = []
    done: DoneEvent = msgspec.field(default_factory=DoneEvent)
    error: str | None = None
    """Why the run is incomplete or cannot be trusted."""
    died: bool = False
    """The process crashed or hung outside any test or call."""
    depends_on_machine: bool = False
    """Time or memory ran out, so another run may end in another way."""

    def outcome(self, id: str) -> str | None:
        return self.ends[id].outcome if id in self.ends else None


@dataclass
class _JournalReader:
    """Follows a journal as it grows, and says when its current item has taken too long."""

    path: Path
    timeout: float
    update: Update
    journal: Journal = field(default_factory=Journal)
    current: StartEvent | None = None
    finished: bool = False
    offset: int = 0
    since: float = field(default_factory=time.monotonic)

    def __call__(self, _: bytes) -> process.Limit | None:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            lines = file.read().split(b"\n")[:-1]
        for line in lines:
            self.offset += len(line) + 1
            self.since = time.monotonic()
            self._add(msgspec.convert(json.loads(line), Call | StartEvent | EndEvent | DoneEvent))
        limit = max(self.timeout, _LEAST_SECONDS_TO_START)
        if self.current:
            limit = self.current.limit or self.timeout
        return process.Limit(limit) if time.monotonic() - self.since > limit else None

    def _add(self, event: Call | StartEvent | EndEvent | DoneEvent) -> None:
        if isinstance(event, Call):
            (self.journal.oversized if event.over else self.journal.calls).append(event)
        elif isinstance(event, StartEvent):
            self.current = event
        elif isinstance(event, EndEvent):
            self.journal.ends[event.id], self.current = event, None
            self.journal.depends_on_machine |= event.out_of_memory
            self.update(f"{len(self.journal.ends)} done")
        else:
            self.journal.done, self.finished = event, True


def supervise(
    built: Built, settings: dict[str, Any], timeout: float, log: Path, update: Update
) -> Journal:
    with tempfile.TemporaryDirectory() as scratch:
        job, kernel_file = Path(scratch, "job.json"), Path(scratch, "kernel")
        reader = _JournalReader(Path(scratch, "journal"), timeout, update)
        reader.path.touch()
        journal = reader.journal
        # glibc's thread cache would hand out memory without the probe's fill byte.
        tunables = [built.env.get("GLIBC_TUNABLES"), "glibc.malloc.tcache_count=0"]
        env = built.env | {"GLIBC_TUNABLES": ":".join(filter(None, tunables)), "TMPDIR": scratch}
        for _ in range(MOST_RESTARTS):
            kernel_file.write_bytes(b"")
            before = len(journal.ends)
            content = settings | {
                "journal": reader.path,
                "kernel_file": kernel_file,
                "root": built.path,
                "roots": built.roots,
                "scratch": Path(scratch, "pytest"),
                "skip": list(journal.ends),
                "stopped": [end.id for end in journal.ends.values() if end.outcome == "stopped"],
                "recorded_size": sum(call.size for call in journal.calls),
            }
            job.write_text(json.dumps(content, default=str))
            reader.since = time.monotonic()
            command = [built.python, "-u", str(_LAUNCHER), str(job)]
            ended = process.run(command, cwd=built.path, env=env, log=log, watch=reader)
            reader(b"")
            _require_space(ended, journal, log)
            journal.depends_on_machine |= ended.depends_on_machine
            was_killed = ended.code < 0 or bool(ended.limit)
            if reader.finished:
                if was_killed:  # A corrupted heap often shows only on exit.
                    journal.error, journal.died = f"on exit, the process {ended}", True
                break
            if reader.current:
                kernels = kernel_file.read_text().split()
                cause = str(ended) if was_killed else _with_cause(ended, log)
                end = EndEvent(reader.current.id, "stopped", cause, kernels)
                journal.ends[end.id], reader.current = end, None
            elif len(journal.ends) == before:
                journal.error = f"the process {_with_cause(ended, log)}"
                journal.died = was_killed
                break
        else:
            journal.error = f"the run was stopped after {MOST_RESTARTS} crashes or hangs"
    if journal.done.foreign:
        journal.error = f"{journal.done.foreign[0]} was imported, which is not the built code"
    elif journal.done.code not in (0, 1, 5):  # pytest: passed, failed, and no tests.
        journal.error = f"pytest {_with_cause(process.Ended(journal.done.code), log)}"
    return journal


def _require_space(ended: process.Ended, journal: Journal, log: Path) -> None:
    errors = [end.detail for end in journal.ends.values()]
    if ended.code > 0:
        errors.append(last_line := _last_run(log).rstrip().rpartition("\n")[2])
        if ended.code == CANNOT_WRITE and last_line.startswith(CANNOT_WRITE_MARK):
            raise BackportError(f"{last_line}.", FREE_SPACE)
    require_space(log.parent, "\n".join(errors))


def _last_run(log: Path) -> str:
    return log.read_text(errors="replace").rpartition(str(_LAUNCHER))[2].partition("\n")[2]


def _with_cause(ended: process.Ended, log: Path) -> str:
    last_run = _last_run(log)
    return f"{ended}: {first_error(last_run)}" if last_run.strip() else str(ended)

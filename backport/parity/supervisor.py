"""Runs the probe, and starts it again after a crash or a hang."""

import json
import signal
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

import msgspec

from backport import process
from backport.build import Built
from backport.build.diagnostics import first_error
from backport.build.disk import require_space
from backport.errors import FREE_SPACE, BackportError
from backport.parity.journal import Journal
from backport.parity.probe.protocol import (
    CANNOT_WRITE,
    CANNOT_WRITE_MARK,
    BuildEvent,
    Call,
    EndEvent,
    Event,
    ForeignEvent,
    Job,
    StartEvent,
    TotalEvent,
    write_job,
)
from backport.progress import Update, time_left
from backport.sandbox import Sandbox
from backport.temporary import make_empty

MOST_RESTARTS = 40
# Starting up imports torch and the project, and may compile an extension on first use.
_LEAST_SECONDS_TO_START = 600
_EVENTS = {kind.__name__: kind for kind in get_args(Event)}
LAUNCHER = Path(__file__).parent / "probe" / "launch.py"


@dataclass(frozen=True)
class Limits:
    """In seconds."""

    item: float
    build: float
    """For an extension that a test or a call compiles."""


@dataclass(frozen=True)
class JobFolder:
    """Where one job after another gets its settings and leaves its results.

    The probe can write to the two files, but cannot put a link to the user's files in their place.
    """

    path: Path

    @property
    def journal(self) -> Path:
        return self.path / "journal"

    @property
    def kernel(self) -> Path:
        """Names the kernel that is running."""
        return self.path / "kernel"

    @property
    def temporary(self) -> Path:
        return self.path / "t"

    def reset(self) -> None:
        self.journal.write_bytes(b"")
        self.kernel.write_bytes(b"")
        make_empty(self.temporary)

    def allowing(self, sandbox: Sandbox) -> Sandbox:
        """Set a sandbox up for the probe."""
        # glibc's thread cache would hand out memory without the probe's fill byte.
        tunables = [sandbox.env.get("GLIBC_TUNABLES"), "glibc.malloc.tcache_count=0"]
        env = {"GLIBC_TUNABLES": ":".join(filter(None, tunables)), "TMPDIR": str(self.temporary)}
        own = [self.journal, self.kernel, self.temporary]
        return sandbox.allowing(read=[self.path], write=own).with_env(env)


@dataclass
class _JournalReader:
    """Follows a journal as it grows, and says when its current item has taken too long."""

    path: Path
    limits: Limits
    update: Update
    journal: Journal = field(default_factory=Journal)
    current: StartEvent | None = None
    finished: bool = False
    is_building: bool = False
    total: int = 0
    began: float = field(default_factory=time.monotonic)
    offset: int = 0
    since: float = field(default_factory=time.monotonic)

    def __call__(self, _: bytes) -> process.Limit | None:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            lines = file.read().split(b"\n")[:-1]
        for line in lines:
            self.offset += len(line) + 1
            self.since = time.monotonic()
            name, fields = json.loads(line)
            self._add(msgspec.convert(fields, _EVENTS[name]))
        limit = max(self.limits.item, _LEAST_SECONDS_TO_START)
        if self.current:
            limit = self.current.limit or self.limits.item
        if self.is_building:
            limit = max(limit, self.limits.build)
        return process.Limit(limit) if time.monotonic() - self.since > limit else None

    def _add(self, event: Event) -> None:
        if isinstance(event, Call):
            (self.journal.oversized if event.over else self.journal.calls).append(event)
        elif isinstance(event, StartEvent):
            self.current = event
        elif isinstance(event, EndEvent):
            self.journal.ends[event.id], self.current = event, None
            self.journal.depends_on_machine |= event.out_of_memory
            done = len(self.journal.ends)
            self.update(
                f"{done} of {max(self.total, done)}{time_left(self.began, done, self.total)}"
            )
        elif isinstance(event, TotalEvent):
            self.total = len(self.journal.ends) + event.count
        elif isinstance(event, BuildEvent):
            self.is_building = event.running
        elif isinstance(event, ForeignEvent):
            self.journal.foreign.append(event.path)
        else:
            self.journal.done, self.finished = event, True


def supervise(
    built: Built,
    folder: JobFolder,
    job: Job,
    limits: Limits,
    log: Path,
    update: Update,
) -> Journal:
    job_file, kernel_file = folder.path / "job", folder.kernel
    reader = _JournalReader(folder.journal, limits, update)
    journal = reader.journal
    for _ in range(MOST_RESTARTS):
        kernel_file.write_bytes(b"")
        before = len(journal.ends)
        rest = replace(
            job,
            skip=list(journal.ends),
            stopped=[end.id for end in journal.ends.values() if end.outcome == "stopped"],
            spent=sum(end.cpu_seconds for end in journal.ends.values()),
            recorded_size=sum(call.size for call in journal.calls),
        )
        with job_file.open("wb") as file:
            write_job(rest, file)
        reader.since, reader.is_building = time.monotonic(), False
        command = [built.python, "-u", str(LAUNCHER), str(job_file)]
        command += [job.server, *job.packages] if job.server else []
        ended = built.sandbox.run(command, cwd=built.path, log=log, watch=reader)
        reader(b"")
        _require_space(ended, journal, log)
        journal.depends_on_machine |= ended.depends_on_machine
        was_killed = ended.code < 0 or bool(ended.limit)
        if not reader.finished:
            built.remove_locks()
        if reader.finished:
            if was_killed:  # A corrupted heap often shows only on exit.
                journal.error, journal.died = f"on exit, the process {ended}", True
            break
        if reader.current:
            end = _stopped(reader.current, ended, kernel_file.read_text().split(), log)
            journal.ends[end.id], reader.current = end, None
        elif len(journal.ends) == before:
            journal.error = f"the process {_with_cause(ended, log)}"
            journal.died = was_killed
            break
    else:
        journal.error = f"the run was stopped after {MOST_RESTARTS} crashes or hangs"
    if journal.foreign:
        journal.error = f"{journal.foreign[0]} was imported, which is not the built code"
    elif journal.done.code not in (0, 1, 5):  # pytest: passed, failed, and no tests.
        journal.error = f"pytest {_with_cause(process.Ended(journal.done.code), log)}"
    _explain_failures(journal, built.sandbox, log)
    return journal


def _explain_failures(journal: Journal, sandbox: Sandbox, log: Path) -> None:
    """Add to each failure what the sandbox has to do with it."""
    if journal.error and (hint := sandbox.explain(_last_run(log))):
        journal.error += f" {hint}"
    for end in journal.ends.values():
        if end.outcome in ("failed", "skipped") and (hint := sandbox.explain(end.detail)):
            journal.ends[end.id] = replace(end, detail=f"{end.detail} {hint}")


def _stopped(start: StartEvent, ended: process.Ended, kernels: list[str], log: Path) -> EndEvent:
    if ended.code == -signal.SIGPROF:
        cause = f"was stopped at its limit of {start.cpu_limit:.2g} s of processor time"
        return EndEvent(
            start.id, "stopped", cause, kernels, cpu_seconds=start.cpu_limit, timed_out=True
        )
    cause = str(ended) if ended.code < 0 or ended.limit else _with_cause(ended, log)
    return EndEvent(start.id, "stopped", cause, kernels, timed_out=bool(ended.limit))


def _require_space(ended: process.Ended, journal: Journal, log: Path) -> None:
    errors = [end.detail for end in journal.ends.values()]
    if ended.code > 0:
        errors.append(last_line := _last_run(log).rstrip().rpartition("\n")[2])
        if ended.code == CANNOT_WRITE and last_line.startswith(CANNOT_WRITE_MARK):
            raise BackportError(f"{last_line}.", FREE_SPACE)
    require_space(log.parent, "\n".join(errors))


def _last_run(log: Path) -> str:
    return log.read_text(errors="replace").rpartition(str(LAUNCHER))[2].partition("\n")[2]


def _with_cause(ended: process.Ended, log: Path) -> str:
    last_run = _last_run(log)
    if not last_run.strip():
        return str(ended)
    # pytest names the file that it could not load, and marks the exception with an E.
    raised = [line[1:].strip() for line in last_run.splitlines() if line.startswith("E  ")]
    return f"{ended}: {' '.join(dict.fromkeys([first_error(last_run), *raised[:1]]))}"

"""One fault to one command, and what has to hold afterwards."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import psutil

from backport.errors import BackportError
from benchmarks.kills.site import Site

Fault = Literal["kill", "kill group", "ctrl-c", "terminate", "race", "full disk"]
KILLS: tuple[Fault, ...] = ("kill", "kill group", "ctrl-c", "terminate")

_MARK = "BACKPORT_TRIAL"
_SECONDS_TO_END = 600
_SECONDS_FOR_CHILDREN = 10
_NOTHING_LEFT = re.compile(rb"No pick is paused|Another run has finished that pick")
_KILOBYTES_LEFT = (0, 0, 4, 16, 64)


class Run:
    """A running command. With `--verbose`, its stderr tells how far it has come."""

    def __init__(self, site: Site, args: tuple[str, ...], mark: str = "") -> None:
        self._out = tempfile.TemporaryFile()  # noqa: SIM115
        self.said: list[str] = []
        self.process = subprocess.Popen(
            site.command(*args),
            cwd=site.clone,
            env=site.env | {_MARK: mark},
            stdin=subprocess.DEVNULL,
            stdout=self._out,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell starts background jobs with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def reach(self, boundary: str) -> None:
        assert self.process.stderr
        while line := self.process.stderr.readline():
            self.said.append(line)
            if boundary_of(line) == boundary:
                return

    def end(self) -> int:
        self.reach("")
        code = self.process.wait(_SECONDS_TO_END)
        with self._out:
            self._out.seek(0)
            self.output = self._out.read()
        return code

    @property
    def target(self) -> dict[str, Any]:
        found: dict[str, Any] = next(iter(json.loads(self.output or "{}").get("targets", ())), {})
        return found

    @property
    def result(self) -> object:
        rows = [(row["op"], row["device"], row["result"]) for row in self.target.get("ops", ())]
        synced = [row["outcome"] for row in json.loads(self.output or "{}").get("commits", ())]
        fields = map(self.target.get, ("status", "tree", "stages"))
        return self.process.returncode, *fields, rows, synced

    def __str__(self) -> str:
        said = "".join(line for line in self.said if not line.startswith("+ "))[-600:]
        return f"{self.result} {self.target.get('error') or self.target.get('reasons')} {said}"


def boundary_of(line: str) -> str | None:
    """A step's title, or the name of a git command. Each stage starts with one of its own."""
    if line.endswith(" ...\n"):
        return line.removesuffix(" ...\n")
    if line.startswith("+ git "):
        return next(
            f"git {w}" for w in line.split()[2:] if w.replace("-", "").isalpha() and w[0] != "-"
        )
    return None


@dataclass(frozen=True)
class Scenario:
    """A command, and how it goes when it is left alone."""

    name: str
    start: str
    """The saved state of the site."""
    args: tuple[str, ...]
    seconds: float
    boundaries: list[str]
    result: object
    pushed: list[str]
    """The trees of the branches that it pushes."""

    @classmethod
    def observe(cls, site: Site, name: str, start: str, code: int, *args: str) -> "Scenario":
        site.restore(start)
        started, run = time.monotonic(), Run(site, args)
        if run.end() != code:
            sys.exit(f"`{name}` does not work even undisturbed: {run}")
        boundaries = list(dict.fromkeys(filter(None, map(boundary_of, run.said))))
        seconds = time.monotonic() - started
        return cls(name, start, args, seconds, boundaries, run.result, _pushed(site))


@dataclass(frozen=True)
class Trial:
    scenario: Scenario
    fault: Fault
    moment: str | float
    """A boundary, or seconds from the start."""
    seed: int = 0

    def __str__(self) -> str:
        when = self.moment if isinstance(self.moment, str) else f"{self.moment:.3f} s"
        return f"{self.scenario.name}: {self.fault} at {when}"

    def run(self, site: Site) -> tuple[bool, list[str]]:
        """Whether the fault came in time to stop the command, and the promises that it broke."""
        scenario, mark = self.scenario, uuid.uuid4().hex
        site.restore(scenario.start)
        belongings = site.belongings()
        victim = Run(site, scenario.args, mark)
        rival = Run(site, scenario.args, mark) if self.fault == "race" else None
        if isinstance(self.moment, str):
            victim.reach(self.moment)
        else:
            time.sleep(self.moment)
        filler = site.home / "filler"
        self._strike(victim.process, filler)
        code = victim.end()
        stopped = code < 0 or code in (BackportError.exit_code, 128 + signal.SIGINT)
        # Python exits with 1 if it is interrupted while it starts, before any code of ours runs.
        stopped |= "".join(victim.said).startswith("Fatal Python error: init_")
        broken = []
        if not stopped and not self._is_right(victim, site, is_second=bool(rival)):
            broken.append(f"it ended with another result: {victim}")
        if self.fault == "full disk" and any("Traceback" in line for line in victim.said):
            broken.append(f"it showed a traceback: {victim}")
        if rival:
            rival.end()
            if not self._is_right(rival, site, is_second=True):
                broken.append(f"the run beside it failed: {rival}")
        broken += [f"a process is left: {command}" for command in _survivors(mark)]
        filler.unlink(missing_ok=True)
        broken += _harm(site, belongings)
        again = Run(site, scenario.args)
        again.end()
        if not self._is_right(again, site, is_second=True):
            broken.append(f"the same command then failed: {again}")
        if _pushed(site) != scenario.pushed:
            broken.append("the remote does not have exactly the expected branch")
        return stopped, broken + list(_harm(site, belongings))

    def _strike(self, process: "subprocess.Popen[str]", filler: Path) -> None:
        if self.fault == "full disk":
            left = 1024 * _KILOBYTES_LEFT[self.seed % len(_KILOBYTES_LEFT)]
            with filler.open("wb") as file, suppress(OSError):
                while (size := shutil.disk_usage(filler).free - left) > 0:
                    with suppress(OSError):  # The command took some of it first.
                        os.posix_fallocate(file.fileno(), filler.stat().st_size, size)
            return
        send = os.killpg if self.fault in ("kill group", "ctrl-c") else os.kill
        how = {"ctrl-c": signal.SIGINT, "terminate": signal.SIGTERM}.get(self.fault)
        send(process.pid, how or signal.SIGKILL)

    def _is_right(self, run: Run, site: Site, is_second: bool) -> bool:
        # `--continue` has nothing to do once another run has got to its end.
        if is_second and "--continue" in self.scenario.args and _NOTHING_LEFT.search(run.output):
            return _pushed(site) == self.scenario.pushed
        return run.result == self.scenario.result


def _pushed(site: Site) -> list[str]:
    return [ids[: len(ids) // 2] for ids in site.refs(site.remote, ours=True).values()]


def _harm(site: Site, belongings: dict[str, bytes | str]) -> Iterator[str]:
    if changed := {name for name, _ in site.belongings().items() ^ belongings.items()}:
        yield f"these changed: {', '.join(sorted(changed))}"
    if complaint := site.complaints_of_git():
        yield complaint


def _survivors(mark: str) -> list[str]:
    deadline = time.monotonic() + _SECONDS_FOR_CHILDREN
    while True:
        marked = [
            process
            for process in psutil.process_iter(["environ", "cmdline"])
            if (process.info["environ"] or {}).get(_MARK) == mark
        ]
        if not marked or time.monotonic() > deadline:
            break
        time.sleep(0.05)
    for process in marked:
        with suppress(psutil.Error):
            process.kill()
    return [" ".join(process.info["cmdline"] or ())[:200] for process in marked]

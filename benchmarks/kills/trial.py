"""One fault to one command, and what has to hold afterwards."""

import os
import shutil
import signal
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path
from typing import Literal

from backport.cli import INTERRUPTED
from backport.errors import BackportError
from benchmarks.kills.forge import FORGE_FAULTS, ForgeFault
from benchmarks.kills.run import Run
from benchmarks.kills.scenarios import HOLD, Scenario
from benchmarks.kills.site import Site

Fault = Literal[
    "kill", "kill group", "ctrl-c", "terminate", "race", "full disk", "kill resolver", ForgeFault
]
KILLS: tuple[Fault, ...] = ("kill", "kill group", "ctrl-c", "terminate")
IN_RESOLVER = "the middle of the resolver's work"

_MARK = "BACKPORT_TRIAL"
_SECONDS_FOR_CHILDREN = 10
_KILOBYTES_LEFT = (0, 0, 4, 16, 64)
_SIGNALS = {"ctrl-c": signal.SIGINT, "terminate": signal.SIGTERM}
_EXIT_CODES: dict[Fault, tuple[int, ...]] = {
    "ctrl-c": (INTERRUPTED, -signal.SIGINT),
    "terminate": (INTERRUPTED, -signal.SIGTERM, -signal.SIGINT),
    "full disk": (BackportError.exit_code,),
    "outage after write": (BackportError.exit_code,),
    "502 after write": (),
    "drop after write": (),
    "kill resolver": (),
}
"""Those of a command that a fault has stopped, if not SIGKILL's. With none, it has to go on."""


@dataclass(frozen=True)
class Trial:
    scenario: Scenario
    fault: Fault
    moment: str | int | float
    """A boundary, the number of a write to the forge, or seconds from the start."""
    seed: int = 0

    def __str__(self) -> str:
        when = f"{self.moment:.3f} s" if isinstance(self.moment, float) else self.moment
        return f"{self.scenario.name}: {self.fault} at {when}"

    def run(self, site: Site) -> tuple[bool, list[str]]:
        """Whether the fault stopped the command, and the promises that it broke."""
        with site.restored(self.scenario.start):
            belongings, mark = site.belongings(), uuid.uuid4().hex
            stopped, broken = self._disturbed_run(site, mark)
            broken += [f"a process is left: {command}" for command in _survivors(mark)]
            (site.home / "filler").unlink(missing_ok=True)
            broken += _harm(site, belongings)
            again = Run(site, self.scenario.args)
            again.end()
            if not self._is_right(again, site, is_second=True):
                broken.append(f"the same command then failed: {again}")
            if other := list(unified_diff(self.scenario.published, site.published(), n=0))[2:]:
                broken.append("something else was published:\n" + "\n".join(other))
            broken += site.forge.violations if site.forge else []
            return stopped, broken + list(_harm(site, belongings))

    def _disturbed_run(self, site: Site, mark: str) -> tuple[bool, list[str]]:
        args, hold = self.scenario.args, site.outside / mark
        if self.fault in FORGE_FAULTS:
            assert site.forge and isinstance(self.moment, int)
            site.forge.fail_at(self.moment, self.fault, lambda: victim.process.kill())
        held = {HOLD: str(hold)} if self.moment == IN_RESOLVER else {}
        victim = Run(site, args, {_MARK: mark, **held})
        rival = Run(site, args, {_MARK: mark}) if self.fault == "race" else None
        landed = self.fault in FORGE_FAULTS or self._strike(victim, site, hold)
        code = victim.end()
        if site.forge and self.fault in FORGE_FAULTS:
            landed = site.forge.has_failed
            site.forge.recover()
        said = "".join(victim.said)
        stopped = code in _EXIT_CODES.get(self.fault, (-signal.SIGKILL,))
        # Python exits with 1 if it is interrupted while it starts, before any code of ours runs.
        stopped |= self.fault == "ctrl-c" and said.startswith("Fatal Python error: init_")
        broken = [] if landed else ["it never came to the moment of the fault"]
        if not stopped and not self._is_right(victim, site, is_second=bool(rival)):
            broken.append(f"it ended with another result: {victim}")
        if self.fault not in _SIGNALS and "Traceback" in said:
            broken.append(f"it showed a traceback: {victim}")
        if rival:
            rival.end()
            if not self._is_right(rival, site, is_second=True):
                broken.append(f"the run beside it failed: {rival}")
        return stopped, broken

    def _strike(self, victim: Run, site: Site, hold: Path) -> bool:
        """Wait for the moment, and cause the fault. False if the resolver never ran."""
        resolver = child = 0
        if self.moment == IN_RESOLVER:
            victim.reach(next(b for b in self.scenario.boundaries if b.startswith("Resolving")))
            while not (hold.exists() and hold.read_text()):
                if victim.process.poll() is not None:
                    return False
                time.sleep(0.01)
            resolver, child = map(int, hold.read_text().split())
        elif isinstance(self.moment, str):
            victim.reach(self.moment)
        else:
            time.sleep(self.moment)
        if self.fault == "full disk":
            _fill(site.home / "filler", 1024 * _KILOBYTES_LEFT[self.seed % len(_KILOBYTES_LEFT)])
            if child:
                os.kill(child, signal.SIGKILL)
        elif self.fault == "kill resolver":
            assert resolver
            os.kill(resolver, signal.SIGKILL)
        else:
            send = os.killpg if self.fault in ("kill group", "ctrl-c") else os.kill
            send(victim.process.pid, _SIGNALS.get(self.fault, signal.SIGKILL))
        return True

    def _is_right(self, run: Run, site: Site, is_second: bool) -> bool:
        if run.result == self.scenario.result:
            return True
        # Once another run has got to its end, `--continue` has nothing to do, and `sync` less.
        finds_it_done = run.result == self.scenario.second_result
        return is_second and finds_it_done and site.published() == self.scenario.published


def _fill(filler: Path, left: int) -> None:
    with filler.open("wb") as file, suppress(OSError):
        while (size := shutil.disk_usage(filler).free - left) > 0:
            with suppress(OSError):  # The command took some of it first.
                os.posix_fallocate(file.fileno(), filler.stat().st_size, size)


def _harm(site: Site, belongings: dict[str, bytes | str]) -> Iterator[str]:
    if changed := {name for name, _ in site.belongings().items() ^ belongings.items()}:
        yield f"these changed: {', '.join(sorted(changed))}"
    if complaint := site.complaints_of_git():
        yield complaint


def _survivors(mark: str) -> list[str]:
    deadline = time.monotonic() + _SECONDS_FOR_CHILDREN
    while (marked := dict(_marked(mark))) and time.monotonic() < deadline:
        time.sleep(0.05)
    for pid in marked:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return list(marked.values())


def _marked(mark: str) -> Iterator[tuple[int, str]]:
    """The id and the command of each process that the trial started."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if f"{_MARK}={mark}".encode() in Path(f"/proc/{pid}/environ").read_bytes():
                command = Path(f"/proc/{pid}/cmdline").read_bytes()
                yield int(pid), os.fsdecode(command[:200]).replace("\0", " ")

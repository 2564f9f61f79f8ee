"""What a command costs, and whether a figure meets its target."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import backport

Claim = tuple[bool, str]


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    """With that of child processes."""
    megabytes: float
    """The peak of the largest process."""

    def __str__(self) -> str:
        return f"{self.wall:6.2f} s wall, {self.cpu:6.2f} s CPU, {self.megabytes:4.0f} MB"


def program(name: str) -> str:
    """A command of this environment."""
    return str(Path(sys.executable).with_name(name))


def compile_sources() -> None:
    """pip does this for every installed package, the peers included, but not for a checkout."""
    compileall.compile_dir(Path(backport.__file__).parent, quiet=1)


def git(folder: Path, *args: str) -> str:
    done = subprocess.run(["git", *args], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"`git {' '.join(args)}` failed in {folder}: {done.stderr}")
    return done.stdout.strip()


def run(command: Sequence[str], folder: Path) -> tuple[Cost, bytes]:
    """The cost and the output of a command, which has to succeed."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode:
            said = (out.read() + err.read()).decode(errors="replace")
            sys.exit(f"`{' '.join(command)}` exited with {process.returncode}:\n{said}")
        peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return Cost(wall, usage.ru_utime + usage.ru_stime, peak), out.read()


def run_backport(
    args: Sequence[str], folder: Path, cache: Path | None = None
) -> tuple[Cost, bytes]:
    """Run backport with this cache, or else with an empty one."""
    with tempfile.TemporaryDirectory() as empty:
        return run(
            ["env", f"BACKPORT_CACHE_DIR={cache or empty}", program("backport"), *args], folder
        )


def in_turns(runs: int, *contenders: Callable[[], Cost]) -> list[Cost]:
    """The median cost of each. Taking turns spreads the machine's noise over all of them."""
    rounds = [[contender() for contender in contenders] for _ in range(runs)]
    return [
        Cost(
            median(cost.wall for cost in costs),
            median(cost.cpu for cost in costs),
            max(cost.megabytes for cost in costs),
        )
        for costs in zip(*rounds, strict=True)
    ]


def conclude(claims: Iterable[Claim]) -> int:
    """Print each claim, and give the exit code."""
    missed = False
    for holds, text in claims:
        print("ok  " if holds else "FAIL", text, flush=True)
        missed |= not holds
    return int(missed)

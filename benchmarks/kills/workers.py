"""Runs trials side by side. Each worker has disks of its own, at the paths of the saved site."""

import ctypes
import multiprocessing
import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from benchmarks.kills.site import Site
from benchmarks.kills.trial import Trial

PRIVATE_MOUNTS = ("unshare", "--map-root-user", "--mount")
_DISK_SIZE = "128m"
_CLONE_NEWNS = 0x20000


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    stopped: bool
    broken: list[str]
    cpu: float
    """The seconds of the command, its rerun and the checks."""


def small_disk(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE}", "none", folder], check=True)
    return folder


def outcomes(site: Site, trials: Iterator[Trial], runs: int, jobs: int) -> Iterator[Outcome]:
    """Run trials until `runs` of them have stopped their command, or none is left."""
    fork = multiprocessing.get_context("fork")
    running: set[Future[Outcome]] = set()
    with ProcessPoolExecutor(jobs, fork, _take_own_disks, (site,)) as pool:
        while True:
            while len(running) < min(jobs, runs) and (trial := next(trials, None)):
                running.add(pool.submit(_run, site, trial))
            if not running:
                return
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for outcome in map(Future.result, done):
                runs -= outcome.stopped
                yield outcome


def _take_own_disks(site: Site) -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNS):  # `os` has it from Python 3.12.
        raise OSError(ctypes.get_errno(), "A worker got no mount namespace")
    small_disk(site.home.parent)
    small_disk(site.outside)


def _run(site: Site, trial: Trial) -> Outcome:
    before = sum(os.times()[:4])
    stopped, broken = trial.run(site)
    return Outcome(trial, stopped, broken, sum(os.times()[:4]) - before)

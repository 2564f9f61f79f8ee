"""Kills `pick` and `sync` at every stage boundary and at random, fills their disk, and races them.

    python -m benchmarks.kills [--runs N] [--seed N] [--no-build] [--only SCENARIO]...

After each fault the user's checkout and refs must be intact, no process may be left, and the same
command must succeed. Exits with 1 otherwise. The disk that fills is a tmpfs in a mount namespace of
its own, which needs Linux and `unshare`.
"""

import argparse
import itertools
import random
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.kills.site import Site
from benchmarks.kills.trial import KILLS, Fault, Run, Scenario, Trial
from benchmarks.measure import compile_sources, conclude

PRIVATE_MOUNTS = ("unshare", "--map-root-user", "--mount")
_DISK_SIZE = "128m"


def scenarios(site: Site, build: bool, only: list[str]) -> list[Scenario]:
    site.save("fresh")
    pick = ("pick", "--report-dir", str(site.reports))
    pause = (*pick, site.conflicting, "--no-build")
    paused = Run(site, pause)
    paused.end()
    Path(paused.target["conflict"]["worktree"], "notes.txt").write_text("resolved\n")
    site.save("resolved")
    sync, python = ("sync", *pick[1:]), ("--python", sys.executable)
    built = {
        "bisecting": ("fresh", 0, (*sync, *python)),
        "verified": ("fresh", 0, (*pick, site.clean, *python)),
    }
    unbuilt = {
        "syncing": ("fresh", 0, (*sync, "--no-build")),
        "unbuilt": ("fresh", 0, (*pick, site.clean, "--no-build")),
        "pausing": ("fresh", 3, pause),
        "continuing": ("resolved", 0, ("pick", "--continue")),
    }
    known = {**built, **unbuilt} if build else unbuilt
    if unknown := set(only).difference(known):
        sys.exit(f"There is no scenario {min(unknown)}. Choose from: {', '.join(known)}.")
    return [
        Scenario.observe(site, name, start, code, *args)
        for name, (start, code, args) in known.items()
        if name in only or not only
    ]


def trials(chosen: list[Scenario], draw: random.Random) -> Iterator[Trial]:
    """First a kill at each boundary, then faults of every kind without end."""
    boundaries: dict[str, Scenario] = {}
    for scenario in reversed(chosen):  # The quickest scenario that has a boundary tries it.
        for boundary in scenario.boundaries:
            boundaries.setdefault(boundary, scenario)
    for boundary, scenario in boundaries.items():
        yield Trial(scenario, draw.choice(KILLS), boundary)
    for number, scenario in enumerate(itertools.cycle(chosen)):
        faults: list[Fault] = [draw.choice(KILLS), draw.choice(KILLS), "race", "full disk"]
        by_time = draw.random() < 0.5
        moment = draw.uniform(0, scenario.seconds) if by_time else draw.choice(scenario.boundaries)
        yield Trial(scenario, faults[number // len(chosen) % len(faults)], moment, number)


def small_disk(folder: Path) -> Path:
    (disk := folder / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE}", "none", disk], check=True)
    return disk


def measure(folder: Path, runs: int, seed: int, build: bool, only: list[str]) -> int:
    site = Site(folder, small_disk(folder))
    counts: Counter[str] = Counter()
    late = failures = 0
    for trial in trials(scenarios(site, build, only), random.Random(seed)):
        stopped, broken = trial.run(site)
        print("FAIL" if broken else "ok  " if stopped else "late", trial, *broken, flush=True)
        failures += bool(broken)
        late += not stopped
        counts[trial.fault] += stopped
        if counts.total() >= runs:
            break
    kinds = ", ".join(f"{count} by {fault}" for fault, count in counts.items())
    print(f"{runs} runs were stopped: {kinds}. In {late} more, the command got to its end.")
    return conclude([(not failures, f"{failures} of {runs + late} runs broke a promise")])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=200, help="how many to stop")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-build", action="store_true", help="leave out build and parity")
    parser.add_argument("--only", action="append", default=[], metavar="SCENARIO")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        return measure(args.inside, args.runs, args.seed, not args.no_build, args.only)
    compile_sources()
    with tempfile.TemporaryDirectory() as folder:
        again = [sys.executable, "-m", __package__, *sys.argv[1:], "--inside", folder]
        return subprocess.run([*PRIVATE_MOUNTS, *again]).returncode


if __name__ == "__main__":
    sys.exit(main())

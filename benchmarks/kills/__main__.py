"""Kills commands, their resolver and their forge at many moments, fills the disk, and races them.

    python -m benchmarks.kills [--runs N] [--built N] [--jobs N] [--seed N] [--only SCENARIO]...

After each fault the user's checkout and refs must be intact, no process may be left, and the same
command must then publish exactly what it does undisturbed. Exits with 1 otherwise. The disk that
fills is a tmpfs in a mount namespace of its own, which needs Linux and `unshare`.
"""

import argparse
import itertools
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.kills.plan import at_boundaries, cheap_trials
from benchmarks.kills.scenarios import scenarios
from benchmarks.kills.site import Site
from benchmarks.kills.trial import Trial
from benchmarks.kills.workers import PRIVATE_MOUNTS, Outcome, outcomes, small_disk
from benchmarks.measure import compile_sources, conclude

_SHARE_THAT_BUILDS = 0.02


def measure(folder: Path, runs: int, built: int, jobs: int, seed: int, only: list[str]) -> int:
    site = Site(folder / "saved", small_disk(folder / "disk"), small_disk(folder / "outside"))
    chosen, draw = scenarios(site, built > 0, only), random.Random(seed)
    costly = [trial for trial in at_boundaries(chosen, draw) if trial.scenario.builds]
    cheap = cheap_trials([each for each in chosen if not each.builds], draw)
    done = []
    for outcome in outcomes(site, itertools.chain(costly[:built], cheap), runs, jobs):
        word = "FAIL" if outcome.broken else "ok   " if outcome.stopped else "ended"
        print(word, outcome.trial, *outcome.broken, flush=True)
        done.append(outcome)
    _print_table("Scenario", done, lambda trial: trial.scenario.name)
    _print_table("Fault", done, lambda trial: trial.fault)
    print(f"\n{_row('All', done)}\n")
    if costly:
        tried = sum(each.trial.scenario.builds for each in done)
        print(f"{tried} of the {len(costly)} boundaries that only a build has were tried.")
    failures = sum(bool(each.broken) for each in done)
    return conclude([(not failures, f"{failures} of {len(done)} runs broke a promise")])


def _print_table(title: str, done: Sequence[Outcome], key: Callable[[Trial], str]) -> None:
    print(f"\n{title:20}{'Stopped':>9}{'Got to its end':>16}{'Broken':>8}{'CPU s a run':>13}")
    for name in sorted({key(each.trial) for each in done}):
        print(_row(name, [each for each in done if key(each.trial) == name]))


def _row(name: str, done: Sequence[Outcome]) -> str:
    stopped, broken = sum(each.stopped for each in done), sum(bool(each.broken) for each in done)
    cpu = sum(each.cpu for each in done) / max(len(done), 1)
    return f"{name:20}{stopped:9}{len(done) - stopped:16}{broken:8}{cpu:13.2f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=1000, help="how many to stop")
    parser.add_argument("--built", type=int, help="how many of them may build; default: 2%%")
    parser.add_argument("--jobs", type=int, default=1, help="how many to run at once")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", action="append", default=[], metavar="SCENARIO")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.runs < 1 or args.jobs < 1 or (args.built or 0) < 0:
        parser.error("--runs and --jobs must be at least 1, and --built at least 0")
    if args.inside:
        built = int(args.runs * _SHARE_THAT_BUILDS) if args.built is None else args.built
        return measure(args.inside, args.runs, built, args.jobs, args.seed, args.only)
    compile_sources()
    with tempfile.TemporaryDirectory() as folder:
        again = [sys.executable, "-m", __package__, *sys.argv[1:], "--inside", folder]
        return subprocess.run([*PRIVATE_MOUNTS, *again]).returncode


if __name__ == "__main__":
    sys.exit(main())

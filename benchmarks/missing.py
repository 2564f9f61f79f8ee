"""Times `backport missing` against `git cherry`, and on a history ten times as long.

    python -m benchmarks.missing [--clone PATH --from BRANCH -b BRANCH] [--commits N] [--runs N]

Exits with 1 if a target is missed, or if `missing` misjudges a generated commit.
"""

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import generated
from benchmarks.measure import Cost, compile_sources, conclude, in_turns, run, run_backport

MOST_TIMES_CHERRY = 5
MOST_TIMES_CHERRY_AGAIN = 1
MOST_MEGABYTES = 300
MOST_GROWTH = 12
"""For ten times the commits."""

_OPS = 60
_LINES = 120
_PORT_EVERY = 16
_PORT_MESSAGES = ("{subject}", "Carry a change over", "[release] {subject}")


def _command(source: str, target: str) -> list[str]:
    return ["missing", "--from", source, "-b", target, "--json"]


def _rerun(clone: Path, source: str, target: str, runs: int) -> Cost:
    with tempfile.TemporaryDirectory() as cache:

        def cost() -> Cost:
            return run_backport(_command(source, target), clone, Path(cache))[0]

        cost()
        return in_turns(runs, cost)[0]


def compare(clone: Path, source: str, target: str, runs: int) -> tuple[Cost, Cost, list[str]]:
    """The median costs of `missing` and `git cherry`, and each commit's state."""
    states: list[str] = []

    def ours() -> Cost:
        cost, out = run_backport(_command(source, target), clone)
        states[:] = [row["state"] for row in json.loads(out)["commits"]]
        return cost

    missing, cherry = in_turns(runs, ours, lambda: run(["git", "cherry", target, source], clone)[0])
    print(f"{len(states):6} commits: missing {missing}; git cherry {cherry}")
    return missing, cherry, states


def _history(commits: int) -> Iterator[bytes]:
    """An op library whose `release` has every sixteenth commit of `main`."""
    places = ("kernels/cuda/{}.cu", "kernels/npu/{}.cpp", "lib/{}_users.py", "tests/test_{}.py")
    paths = [place.format(f"op{number}") for number in range(_OPS) for place in places]
    main = {path: [f"value_{line} = 0;\n" for line in range(_LINES)] for path in paths}
    release = {path: list(lines) for path, lines in main.items()}
    yield from _commit("main", "Start", 0, main)
    yield generated.point("heads/release")
    draw = random.Random(0)
    for number in range(1, commits + 1):
        changed = draw.sample(paths, draw.randint(1, 3))
        is_ported = number % _PORT_EVERY == 0
        # Ported and unported commits keep apart, so that every port is a clean pick.
        line = draw.randrange(_LINES // 2 - 4) + (_LINES // 2 + 4) * is_ported
        for branch in (main, release) if is_ported else (main,):
            for path in changed:
                branch[path][line] = f"value_{line} = {number};\n"
        subject = f"Change value {line} to {number} (#{number})"
        yield from _commit("main", subject, number, {path: main[path] for path in changed})
        if is_ported:
            message = draw.choice(_PORT_MESSAGES).format(subject=subject)
            files = {path: release[path] for path in changed}
            yield from _commit("release", message, number, files)


def _commit(branch: str, message: str, minute: int, files: dict[str, list[str]]) -> Iterator[bytes]:
    texts = {path: "".join(lines) for path, lines in files.items()}
    return generated.commit(branch, message, minute, texts)


def _generated(commits: int, runs: int) -> tuple[Cost, Cost, bool]:
    with tempfile.TemporaryDirectory() as folder:
        generated.create(Path(folder), _history(commits))
        cost, cherry, states = compare(Path(folder), "main", "release", runs)
    ported = [number % _PORT_EVERY == 0 for number in range(1, commits + 1)]
    return cost, cherry, states == ["present" if flag else "missing" for flag in ported]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--clone", type=Path, help="a real repository to time too")
    parser.add_argument("--from", dest="source", default="main")
    parser.add_argument("-b", "--branch", help="its release branch")
    parser.add_argument("--commits", type=int, default=4700, help="of the short history; 0: none")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if args.clone and not args.branch:
        parser.error("--clone needs -b")
    compile_sources()
    claims = []
    if args.clone:
        ours, cherry, _ = compare(args.clone, args.source, args.branch, args.runs)
        ratio = ours.cpu / cherry.cpu
        again = _rerun(args.clone, args.source, args.branch, args.runs).cpu / cherry.cpu
        claims += [
            (ratio <= MOST_TIMES_CHERRY, f"{ratio:.1f} times the CPU time of git cherry"),
            (again <= MOST_TIMES_CHERRY_AGAIN, f"{again:.2f} times when it is run again"),
            (ours.megabytes < MOST_MEGABYTES, f"{ours.megabytes:.0f} MB at most"),
        ]
    if args.commits:
        short, short_cherry, is_short_right = _generated(args.commits, args.runs)
        long, long_cherry, is_long_right = _generated(10 * args.commits, 1)
        growth = long.cpu / short.cpu
        print(f"git cherry takes {long_cherry.cpu / short_cherry.cpu:.1f} times as long there.")
        claims += [
            (growth <= MOST_GROWTH, f"{growth:.1f} times the CPU time for ten times the commits"),
            (is_short_right and is_long_right, "every generated commit has its true state"),
        ]
    return conclude(claims)


if __name__ == "__main__":
    sys.exit(main())

"""Times `backport missing` against `git cherry`, and on a history ten times as long.

    python -m benchmarks.missing [--clone PATH --from BRANCH -b BRANCH] [--commits N] [--runs N]

Exits with 1 if a target is missed, or if `missing` misjudges a generated commit.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

MOST_TIMES_CHERRY = 3
MOST_MEGABYTES = 300
MOST_GROWTH = 13
"""For ten times the commits."""

_OPS = 60
_LINES = 120
_PORT_EVERY = 16
_PORT_MESSAGES = ("{subject}", "Carry a change over", "[release] {subject}")


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    """With that of child processes."""
    megabytes: float
    """The peak of the largest process."""


def run(command: list[str], clone: Path) -> tuple[Cost, bytes]:
    with tempfile.TemporaryFile() as out:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=clone, stdout=out, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"`{' '.join(command)}` exited with {process.returncode} in {clone}.")
        out.seek(0)
        peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return Cost(wall, usage.ru_utime + usage.ru_stime, peak), out.read()


def compare(clone: Path, source: str, target: str, runs: int) -> tuple[Cost, Cost, list[str]]:
    """The median costs of `missing` and `git cherry`, run in turns, and each commit's state."""
    ours = [sys.executable, "-m", "backport", "missing", "--from", source, "-b", target, "--json"]
    pairs = [(run(ours, clone), run(["git", "cherry", target, source], clone)) for _ in range(runs)]
    states = [row["state"] for row in json.loads(pairs[0][0][1])["commits"]]
    missing, cherry = (_median([pair[side][0] for pair in pairs]) for side in (0, 1))
    print(
        f"{len(states):6} commits: missing {missing.cpu:5.1f} s CPU, {missing.wall:5.1f} s wall, "
        f"{missing.megabytes:4.0f} MB; git cherry {cherry.cpu:5.1f} s CPU, {cherry.wall:5.1f} s "
        f"wall, {cherry.megabytes:4.0f} MB"
    )
    return missing, cherry, states


def _median(costs: list[Cost]) -> Cost:
    wall, cpu = median(cost.wall for cost in costs), median(cost.cpu for cost in costs)
    return Cost(wall, cpu, max(cost.megabytes for cost in costs))


def generate(clone: Path, commits: int) -> None:
    """An op library whose `release` has every sixteenth commit of `main`."""
    subprocess.run(["git", "init", "-q", "--bare", clone], check=True)
    with tempfile.TemporaryFile() as stream:
        stream.writelines(_history(commits))
        stream.seek(0)
        subprocess.run(["git", "fast-import", "--quiet"], cwd=clone, stdin=stream, check=True)
    subprocess.run(["git", "repack", "-adfq"], cwd=clone, check=True)


def _history(commits: int) -> Iterator[bytes]:
    places = ("kernels/cuda/{}.cu", "kernels/npu/{}.cpp", "lib/{}_users.py", "tests/test_{}.py")
    paths = [place.format(f"op{number}") for number in range(_OPS) for place in places]
    main = {path: [f"value_{line} = 0;\n" for line in range(_LINES)] for path in paths}
    release = {path: list(lines) for path, lines in main.items()}
    yield from _commit("main", "Start", 0, main)
    yield b"reset refs/heads/release\nfrom refs/heads/main\n\n"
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
    when = 1_700_000_000 + 60 * minute
    text = f"commit refs/heads/{branch}\ncommitter A <a@example.invalid> {when} +0000\n"
    yield f"{text}data {len(message)}\n{message}\n".encode()
    for path, lines in files.items():
        content = "".join(lines)
        yield f"M 100644 inline {path}\ndata {len(content)}\n{content}\n".encode()


def _generated(commits: int, runs: int) -> tuple[Cost, Cost, bool]:
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), commits)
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
    claims = []
    if args.clone:
        ours, cherry, _ = compare(args.clone, args.source, args.branch, args.runs)
        ratio = ours.cpu / cherry.cpu
        claims += [
            (ratio <= MOST_TIMES_CHERRY, f"{ratio:.1f} times the CPU time of git cherry"),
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
    for holds, text in claims:
        print("ok  " if holds else "FAIL", text)
    return not all(holds for holds, _ in claims)


if __name__ == "__main__":
    sys.exit(main())

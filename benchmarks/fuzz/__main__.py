"""Fuzzes the readers of C++, conflict markers, tables, lists, reports and pull requests' bodies.

    pip install -r requirements/fuzz.txt
    python -m benchmarks.fuzz [--seconds N] [--seed N] [--corpus DIR] [TARGET]...

First atheris looks for inputs that reach new code. Then pieces of those are repeated, to see how
the time grows. It prints each fault with its shortest input, and then exits with 1.
"""

import argparse
import importlib.util
import os
import random
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from benchmarks.fuzz.findings import Findings
from benchmarks.fuzz.targets import TARGETS

_SHARE_FOR_GROWTH = 1 / 3


def _passes_guided(name: str, corpus: Path, seconds: float, seed: int) -> bool:
    arguments = map(str, (name, corpus, seconds, seed))
    command = [sys.executable, "-Wignore", "-m", f"{__package__}.guided", *arguments]
    # Each text of a report is searched for the tokens in the environment, so a small one is faster.
    env = {name: os.environ[name] for name in ("PATH", "BACKPORT_CACHE_DIR")}
    done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")
    print(done.stdout or f"FAIL {name} crashed:\n{done.stderr[-3000:]}", end="", flush=True)
    return not done.returncode


def _passes_grown(name: str, corpus: Path, seconds: float, seed: int) -> bool:
    """This runs without atheris, whose counters would hide the time of a pattern."""
    target, draw = TARGETS[name], random.Random(seed)
    found = list(filter(None, map(Path.read_bytes, sorted(corpus.iterdir()))))
    findings, seeds = Findings(target.check), target.seeds()
    while findings.seconds < seconds:
        findings.try_growth(draw.choice(draw.choice([seeds, found or seeds])), draw)
    findings.show(name, "grown")
    return not findings.faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, default=120, help="of CPU, for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--corpus", type=Path, help="keep the inputs here, for the next run")
    args = parser.parse_args()
    if unknown := set(args.names).difference(TARGETS):
        parser.error(f"there is no target {min(unknown)!r}; choose from {', '.join(TARGETS)}")
    if not importlib.util.find_spec("atheris"):
        parser.error("atheris is not installed; run `pip install -r requirements/fuzz.txt`")
    warnings.simplefilter("ignore")  # Python's own, about the code that it is given to parse.
    passed, for_growth = True, args.seconds * _SHARE_FOR_GROWTH
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BACKPORT_CACHE_DIR"] = str(Path(folder, "cache"))
        for name in args.names or TARGETS:
            (corpus := Path(args.corpus or folder, name)).mkdir(parents=True, exist_ok=True)
            passed &= _passes_guided(name, corpus, args.seconds - for_growth, args.seed)
            passed &= _passes_grown(name, corpus, for_growth, args.seed)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())

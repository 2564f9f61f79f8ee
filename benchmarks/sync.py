"""Times a dry run of `backport sync` against a dry run for each commit, and on ten times as many.

    python -m benchmarks.sync --clone PATH -b BRANCH [--from BRANCH] [--commits N] [--grep REGEX]

It takes the newest fixes that the branch lacks. Every run starts with an empty cache. Exits with 1
if a target is missed.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.measure import compile_sources, conclude, program

MOST_SHARE = 0.5
"""Of the time of separate dry runs."""
MOST_GROWTH = 12
"""For ten times the commits."""


def timed(clone: Path, *args: str, cache: str | None = None) -> tuple[float, Any]:
    """The CPU seconds of a command, with git's, and its JSON. A conflict is a result too."""
    with tempfile.TemporaryDirectory() as empty:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(
            [program("backport"), *args, "--json", "--quiet"],
            cwd=clone,
            env=os.environ | {"BACKPORT_CACHE_DIR": cache or empty},
            capture_output=True,
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode not in (0, 1, 3) or not done.stdout:
        sys.exit(f"`backport {' '.join(args)}` failed: {done.stderr.decode(errors='replace')}")
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, json.loads(done.stdout)


def sync_newest(
    clone: Path, common: list[str], shas: list[str], number: int, cache: str | None = None
) -> float:
    """Time a sync that has the last `number` of these commits to try."""
    if len(shas) < number:
        sys.exit(f"The branch lacks only {len(shas)} such commits, and {number} are needed.")
    since = f"--since={shas[-number]}~"
    seconds, report = timed(clone, "sync", *common, since, "--dry-run", cache=cache)
    outcomes = Counter(row["outcome"] for row in report["commits"] if row["sha"] in shas)
    print(f"sync of {outcomes.total()}: {seconds:.1f} s CPU, {dict(outcomes)}", flush=True)
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--clone", type=Path, required=True)
    parser.add_argument("--from", dest="source", default="main")
    parser.add_argument("-b", "--branch", required=True)
    parser.add_argument("--commits", type=int, default=40)
    parser.add_argument("--grep", help="take the commits that match, not the fixes")
    parser.add_argument("--only", choices=["separate", "growth"], help="make only this comparison")
    args = parser.parse_args()
    compile_sources()
    branches = [f"--branch={args.branch}", f"--from={args.source}"]
    common = [*branches, "--fixes" if args.grep is None else f"--grep={args.grep}"]
    rows = timed(args.clone, "missing", *common)[1]["commits"]
    shas = [row["sha"] for row in rows if not (row["was_ported"] or row["files_removed"])]
    with tempfile.TemporaryDirectory() as cache:
        once = sync_newest(args.clone, common, shas, args.commits, cache)
        print("Again, with the cache of that run:")
        sync_newest(args.clone, common, shas, args.commits, cache)
    claims = []
    if args.only != "growth":
        picks = [
            timed(args.clone, "pick", s, *branches, "--dry-run") for s in shas[-args.commits :]
        ]
        total = sum(seconds for seconds, _ in picks)
        statuses = Counter(report["targets"][0]["status"] for _, report in picks)
        print(f"{len(picks)} dry runs of pick: {total:.1f} s CPU, {dict(statuses)}")
        claims.append((once <= MOST_SHARE * total, f"{once / total:.2f} of their time"))
    if args.only != "separate":
        few = max(min(args.commits, len(shas) // 10), 1)
        less = once if few == args.commits else sync_newest(args.clone, common, shas, few)
        growth = sync_newest(args.clone, common, shas, 10 * few) / less
        claims.append((growth <= MOST_GROWTH, f"{growth:.1f} times as long for ten times as many"))
    return conclude(claims)


if __name__ == "__main__":
    sys.exit(main())

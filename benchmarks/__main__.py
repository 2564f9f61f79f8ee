"""Runs every benchmark, or those that are named. `make bench BENCH="pick ops"` comes here.

A real repository is used where one is given; the others generate theirs. Exits with 1 if any
benchmark misses a target.
"""

import argparse
import subprocess
import sys

from benchmarks.measure import conclude

_NAMES = ("pick", "growth", "missing", "history", "ops", "kills", "faults", "identical")


def _arguments(name: str, args: argparse.Namespace) -> list[str] | None:
    """None if the benchmark cannot run with what was given."""
    branches = ["--from", args.source, "-b", args.branch]
    if name == "history":
        return [args.clone, *branches] if args.clone else None
    if name == "missing" and args.clone:
        return ["--clone", args.clone, *branches]
    if name == "pick" and args.commit:
        series = ["--series", *args.series] if args.series else []
        return ["--clone", args.clone, *branches, "--commit", args.commit, *series]
    return []


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(_NAMES)}")
    parser.add_argument("--clone", help="a real repository, which is only read")
    parser.add_argument("--from", dest="source", default="main", help="its development branch")
    parser.add_argument("-b", "--branch", help="its release branch")
    parser.add_argument("--commit", metavar="REV", help="one of its commits that picks cleanly")
    parser.add_argument("--series", metavar="REV", nargs="+", help="some that conflict")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in _NAMES]:
        parser.error(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(_NAMES)}")
    if bool(args.clone) != bool(args.branch) or ((args.commit or args.series) and not args.clone):
        parser.error("--clone and -b go together, and --commit and --series need them")
    claims = []
    for name in args.names or _NAMES:
        print(f"\n== {name}", flush=True)
        arguments = _arguments(name, args)
        if arguments is not None:
            done = subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments])
            claims.append((done.returncode == 0, name))
        elif args.names:
            parser.error(f"{name} needs --clone and -b")
        else:
            print("Not run: it replays a real repository's backports, and needs --clone and -b.")
    print()
    return conclude(claims)


if __name__ == "__main__":
    sys.exit(main())

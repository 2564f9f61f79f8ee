"""Times `backport pick --dry-run` against cherry_picker, on a series, and in a larger repository.

    python -m benchmarks.pick [--runs N]
    python -m benchmarks.pick --clone PATH --from BRANCH -b BRANCH --commit REV --series REV...

Without a clone, the repository is generated. A clone is only read. Exits with 1 if a target is
missed.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks import generated, op_history
from benchmarks.measure import (
    Claim,
    Cost,
    compile_sources,
    conclude,
    git,
    in_turns,
    program,
    run,
    run_backport,
)

MOST_MEGABYTES = 150
MOST_OF_HELP = 0.5
MOST_TIMES_FOR_SERIES = 10
MOST_GROWTH = 2
SCALE = 10


class Checkout:
    """A maintainer's clone on `main`, with a remote that has `main` and `2.x`."""

    def __init__(self, folder: Path, origin: Path, source: str, target: str) -> None:
        self.origin, self.root = origin, folder / "clone"
        remote = folder / "remote.git"
        git(folder.parent, "init", "-q", "--bare", "--initial-branch=main", str(remote))
        tips = [f"{self.id(source)}:refs/heads/main", f"{self.id(target)}:refs/heads/2.x"]
        git(remote, "fetch", "-q", "--no-tags", str(origin), *tips)
        git(folder, "clone", "-q", str(remote), str(self.root))
        git(self.root, "config", "user.name", "Maintainer")
        git(self.root, "config", "user.email", "maintainer@example.invalid")
        # cherry_picker reads its config from a commit, and takes any other project for CPython.
        (self.root / ".cherry_picker.toml").write_text(
            f'check_sha = "{self.id(target)}"\nrequire_version_in_branch_name = false\n'
        )
        git(self.root, "add", ".cherry_picker.toml")
        git(self.root, "commit", "-qm", "Configure cherry_picker")

    def id(self, revision: str) -> str:
        return git(self.origin, "rev-parse", "--verify", f"{revision}^{{commit}}")

    def pick(self, revisions: Sequence[str], *flags: str, cache: Path | None = None) -> Cost:
        """It has to apply and pass the checks, or `run` stops the benchmark."""
        command = ["pick", *map(self.id, revisions), "-b", "2.x", "--dry-run", *flags]
        return run_backport(command, self.root, cache)[0]

    def cherry_pick(self, revision: str) -> Cost:
        sha = self.id(revision)
        cost, _ = run([program("cherry_picker"), "--no-push", sha, "2.x"], self.root)
        git(self.root, "switch", "-q", "main")
        git(self.root, "branch", "-qD", f"backport-{sha[:7]}-2.x")
        git(self.root, "config", "--remove-section", "cherry-picker")
        return cost

    def agrees_with_git(self, revision: str) -> bool:
        sha = self.id(revision)
        command = ["pick", sha, "-b", "2.x", "--dry-run", "--json"]
        [target] = json.loads(run_backport(command, self.root)[1])["targets"]
        git(self.root, "switch", "-q", "--detach", "origin/2.x")
        git(self.root, "cherry-pick", sha)
        tree = git(self.root, "rev-parse", "HEAD^{tree}")
        git(self.root, "switch", "-q", "main")
        return target["tree"] == tree and "check" in target["stages"]


def _generated(folder: Path, scale: int) -> Checkout:
    folder.mkdir()
    generated.create(folder / "origin.git", op_history.history(scale))
    return Checkout(folder, folder / "origin.git", "main", "2.x")


def _ratio(ours: Cost, other: Cost, most: float, what: str) -> Claim:
    wall, cpu = ours.wall / other.wall, ours.cpu / other.cpu
    return wall <= most, f"{wall:.2f} ({cpu:.2f} in CPU time) times {what}; at most {most:g}"


def _help(runs: int) -> Iterator[Claim]:
    def cost(name: str) -> Cost:
        return run([program(name), "--help"], Path.cwd())[0]

    ours, peer = in_turns(runs, partial(cost, "backport"), partial(cost, "cherry_picker"))
    print(f"backport --help       {ours}\ncherry_picker --help  {peer}")
    yield _ratio(ours, peer, MOST_OF_HELP, "cherry_picker --help")


def _picks(checkout: Checkout, commit: str, series: Sequence[str], runs: int) -> Iterator[Claim]:
    yield checkout.agrees_with_git(commit), "the clean pick is checked, and gives git's tree"
    rerun = partial(checkout.pick, [commit], cache=checkout.root.with_name("cache"))
    rerun()
    ours, again, peer = in_turns(
        runs, partial(checkout.pick, [commit]), rerun, partial(checkout.cherry_pick, commit)
    )
    print(f"a clean pick          {ours}\nthe same again        {again}")
    print(f"cherry_picker         {peer}")
    yield _ratio(ours, peer, 1, "cherry_picker --no-push")
    yield _ratio(again, peer, 1, "cherry_picker --no-push, when it is run again")
    yield ours.megabytes < MOST_MEGABYTES, f"{ours.megabytes:.0f} MB; under {MOST_MEGABYTES}"
    if series:
        many, one = in_turns(
            runs, partial(checkout.pick, series, "--resolve=all"), partial(checkout.pick, [commit])
        )
        print(f"{f'{len(series)} commits':22}{many}")
        yield _ratio(many, one, MOST_TIMES_FOR_SERIES, "one clean pick")


def _growth(small: Checkout, large: Checkout, runs: int) -> Iterator[Claim]:
    more, less = in_turns(runs, partial(large.pick, ["clean"]), partial(small.pick, ["clean"]))
    for scale, cost in ((1, less), (SCALE, more)):
        files, commits = scale * op_history.FILES, scale * op_history.COMMITS
        print(f"{files:6,} files, {commits:6,} commits {cost}")
    yield _ratio(more, less, MOST_GROWTH, f"as long with {SCALE} times the files and history")


def _claims(args: argparse.Namespace, scratch: Path) -> Iterator[Claim]:
    yield from _help(args.runs)
    small = _generated(scratch / "small", 1)
    if args.clone:
        real = Checkout(scratch, args.clone.resolve(), args.source, args.branch)
        yield from _picks(real, args.commit, args.series, args.runs)
    else:
        series = [f"series/{number + 1}" for number in range(op_history.SERIES)]
        yield from _picks(small, "clean", series, args.runs)
    yield from _growth(small, _generated(scratch / "large", SCALE), args.runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--clone", type=Path, help="a real repository to time")
    parser.add_argument("--from", dest="source", default="main")
    parser.add_argument("-b", "--branch", help="its release branch")
    parser.add_argument("--commit", metavar="REV", help="one that picks cleanly")
    parser.add_argument("--series", metavar="REV", nargs="+", default=[], help="some that conflict")
    parser.add_argument("--runs", type=int, default=11)
    args = parser.parse_args()
    if args.clone and not (args.branch and args.commit):
        parser.error("--clone needs -b and --commit")
    compile_sources()
    with tempfile.TemporaryDirectory() as scratch:
        return conclude(_claims(args, Path(scratch)))


if __name__ == "__main__":
    sys.exit(main())

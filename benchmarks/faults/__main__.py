"""`python -m benchmarks.faults [--jobs N] [--op NAME] [--kind KIND] [--device DEVICE] [--real]`"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from backport.build import Interpreter, find_interpreter
from backport.config import Config
from backport.config.verify import BuildConfig
from backport.corners import Corners
from backport.model import CommitId, PickedCommit
from backport.pipeline.build_and_test import build_and_test
from backport.pipeline.request import Testing
from backport.pipeline.workspace import Workspace
from backport.plan.selection import pick_of
from backport.report.view import to_target
from backport.results import Results
from backport.sandbox import open_sandbox
from backport.source.impact.change import Impact
from benchmarks.faults.project import OPS, Library

_SECONDS_PER_TEST = 30.0


class Backport(msgspec.Struct):
    op: str
    kind: str
    edits: list[tuple[str, str, str]]


@dataclass
class Verdict:
    status: str
    by_tests: bool
    detail: str


def catalogue(name: str) -> list[Backport]:
    text = Path(__file__).with_name(f"{name}.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, list[Backport]])["backports"]


@cache
def _library(scratch: str, device: str) -> Library:
    """Each worker has a repository and a cache of its own."""
    folder = Path(scratch, str(os.getpid()))
    os.environ["BACKPORT_CACHE_DIR"] = str(folder / "cache")
    return Library(folder, device)


@cache
def _interpreter(*env: tuple[str, str]) -> Interpreter:
    return find_interpreter(
        sys.executable, None, open_sandbox(None, Config(build=BuildConfig(env=dict(env))))
    )


def judge(scratch: str, device: str, is_real: bool, backport: Backport) -> Verdict:
    """Build and parity alone: the ledger would give every one of these edits away."""
    library = _library(scratch, device)
    head = library.backport(backport.op, backport.edits)
    with Workspace.open(library.scratch.root) as workspace:
        source = PickedCommit(CommitId(library.sources[backport.op]), "picked")
        results = Results(
            branch="2.x",
            base=CommitId(library.base),
            head=CommitId(head),
            commits=[source],
            parts=None,
        )
        # The CPU's edits were written for the basic variations, and some of them hang.
        basic = replace(workspace.config.parity, timeout=_SECONDS_PER_TEST)
        parity = basic if device == "cpu" else Config().parity
        config = replace(workspace.config, parity=parity, python=sys.executable)
        testing = Testing(config, (device if is_real else "cpu",))
        picks = [pick_of(workspace.repo, library.sources[backport.op])]
        corners = Corners.of(workspace.repo, CommitId(library.base), CommitId(head), picks)
        interpreter = _interpreter(*config.build.env.items())
        parts = Impact(workspace.repo, corners.base, corners.head, config.layout).parts
        divided = replace(results, parts=parts)
        run = build_and_test(workspace, divided, corners, testing, interpreter)
    target = to_target(replace(results, runs=[run]))
    if failed := [build.detail for build in target.builds if build.result == "failed"]:
        return Verdict("does not build", False, failed[0])
    detail = next((row.detail for row in target.ops if row.result == "failed"), "")
    by_tests = any(test.outcome == "failed" for test in target.tests)
    is_traced = any(row.covered for row in run.ops) and not run.gaps
    status = "traced" if is_traced and target.status == "needs-review" else target.status
    return Verdict(status, by_tests, detail or " ".join(target.reasons))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=max(1, (os.cpu_count() or 2) - 1))
    parser.add_argument("--op", choices=OPS, help="only this op's backports")
    parser.add_argument("--kind", action="append", help="only backports of this kind; repeatable")
    parser.add_argument(
        "--device", choices=("cpu", "cuda", "npu"), default="cpu", help="whose code to edit"
    )
    parser.add_argument("--real", action="store_true", help="use that device, not its stand-in")
    args = parser.parse_args()
    work = [
        (name, backport)
        for op in ([args.op] if args.op else OPS)
        for name in ("faulty", "correct")
        for backport in catalogue(name if args.device == "cpu" else f"{args.device}-{name}")
        if backport.op == op and backport.kind in (args.kind or [backport.kind])
    ]
    counts: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(args.jobs) as pool:
        verdict_of = partial(judge, scratch, args.device, args.real)
        verdicts = pool.map(verdict_of, [each for _, each in work])
        for (name, backport), verdict in zip(work, verdicts, strict=True):
            row = (name, backport.op, backport.kind, verdict.status, verdict.detail[:200])
            print(*row, sep=" | ", flush=True)
            counts.update([(name, "all"), (name, verdict.status)])
            counts[name, "tests"] += verdict.by_tests
    for name in ("faulty", "correct"):
        print(
            f"{counts[name, 'all']} {name} backports: parity stops {counts[name, 'failed']}, "
            f"the tests alone {counts[name, 'tests']}; {counts[name, 'ready']} are ready, "
            f"{counts[name, 'traced']} agree on a stand-in, "
            f"{counts[name, 'needs-review']} need review and "
            f"{counts[name, 'does not build']} do not build"
        )


if __name__ == "__main__":
    main()

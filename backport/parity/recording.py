"""The source's side of parity: built, tested and replayed once, for any number of targets."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache as memoized
from pathlib import Path

import msgspec

from backport import cache
from backport.build import Builder
from backport.locks import digest, write_atomically
from backport.model import Build, to_json
from backport.parity.runner import Case, Runner
from backport.parity.scope import Scope
from backport.parity.supervisor import Call, Journal

SOURCE_LINEAGE = "source"
VARIED_CALLS_PER_FUNCTION = 6
LARGEST_VARIED_CALL = 4 * 2**20
_VARIATIONS = ("gradients", "values", "strided", "float64", "float32", "float16")


class Source(msgspec.Struct):
    build: Build
    tests: Journal = msgspec.field(default_factory=Journal)
    cases: list[Case] = []
    expected: Journal = msgspec.field(default_factory=Journal)
    checksum: str = ""

    @property
    def trouble(self) -> str | None:
        """Why the source's side cannot be relied on."""
        if self.build.result == "failed":
            return f"the source commit does not build: {self.build.detail}"
        trouble = self.tests.trouble or self.expected.trouble
        return trouble and f"on the source commit, {trouble}"


@dataclass(frozen=True)
class Recording:
    source: Source
    calls: Path
    expected: Path


@memoized
def own_version() -> str:
    """Changes whenever the code that makes evidence does."""
    package = Path(__file__).parent.parent
    parts = ("parity", "build", "layout", "code")
    files = sorted(file for part in parts for file in (package / part).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@contextmanager
def recorded(
    builder: Builder, runner: Runner, scope: Scope, commit: str, *, fresh: bool
) -> Iterator[Recording]:
    key = digest(
        own_version(),
        scope.tree.id,
        scope.tests,
        scope.watched,
        runner.devices,
        runner.config,
        builder.config,
        builder.interpreter.fingerprint,
    )
    with cache.entry("recordings", key, "the source's recording", runner.progress) as folder:
        calls, expected, logs = folder / "calls", folder / "expected", folder / "logs"
        source = None if fresh else cache.read(folder / "source.json", Source)
        if source and source.checksum == _checksum(calls, expected):
            source.build.detail = source.build.detail.replace("up to date", "recorded earlier")
            source.build.seconds, source.build.log = 0, None
            shutil.copytree(logs, runner.logs, dirs_exist_ok=True)
        else:
            cache.empty(folder)
            for each in (calls, expected, logs):
                each.mkdir()
            source = _record(builder, runner, scope, commit, calls, expected)
            source.checksum = _checksum(calls, expected)
            for log in runner.logs.glob("*-source.log"):
                shutil.copy(log, logs)
            if is_repeatable(source.tests, source.expected) and not source.trouble:
                write_atomically(folder / "source.json", to_json(source))
        yield Recording(source, calls, expected)


def is_repeatable(*journals: Journal) -> bool:
    """False if the machine, and not the code, may have decided an outcome."""
    ends = (end for journal in journals for end in journal.ends.values())
    causes = ("SIGKILL", "time limit", "No space left", "out of memory", "MemoryError")
    return not any(cause in end.detail for end in ends for cause in causes)


def _record(
    builder: Builder, runner: Runner, scope: Scope, commit: str, calls: Path, expected: Path
) -> Source:
    with builder.built("source", commit, SOURCE_LINEAGE) as built:
        source = Source(built.record)
        if built.ok:
            source.tests = runner.tests(built, scope, recording=calls)
        if not source.trouble:
            source.cases = _cases(source.tests.calls, runner)
            source.expected = runner.replay(
                built, scope, "expect", source.cases, recording=calls, expected=expected
            )
    return source


def _cases(calls: list[Call], runner: Runner) -> list[Case]:
    """Recorded calls come first, so that a variation which corrupts memory cannot spoil them."""
    recorded_cases: list[Case] = []
    varied_cases: list[Case] = []
    varied: Counter[str] = Counter()
    for call in {call.id: call for call in calls}.values():
        function = f"{call.module}:{call.name}@{call.device}"
        variations = ["recorded"]
        if call.size <= LARGEST_VARIED_CALL and varied[function] < VARIED_CALLS_PER_FUNCTION:
            varied[function] += 1
            variations += _VARIATIONS
            # An extension function is often written for one device, and does not check.
            if call.kind != "extension":
                variations += [f"to-{device}" for device in runner.devices if device != call.device]
        for variation in variations:
            device = variation.removeprefix("to-") if variation[:3] == "to-" else call.device
            # One recorded call may crash the source without the others doing so.
            group = call.id if variation == "recorded" else f"{function} {variation}"
            case = Case(
                f"{call.id}-{variation}", call, variation, device, runner.config.timeout, group
            )
            if device in runner.devices:
                (recorded_cases if variation == "recorded" else varied_cases).append(case)
    return recorded_cases + varied_cases


def _checksum(*folders: Path) -> str:
    total = hashlib.sha256()
    for file in sorted(file for folder in folders for file in folder.glob("*")):
        total.update(file.name.encode() + hashlib.sha256(file.read_bytes()).digest())
    return total.hexdigest()

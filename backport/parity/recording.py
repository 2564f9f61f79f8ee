"""The source's side of parity: built, tested and replayed once, for any number of targets."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache as memoized
from pathlib import Path

import msgspec
from msgspec.structs import replace

from backport import cache
from backport.build import Builder, checksummed
from backport.locks import digest
from backport.model import Build, CommitId
from backport.parity.cases import ReplayCase, cases_of
from backport.parity.runner import Runner
from backport.parity.scope import Scope
from backport.parity.supervisor import EndEvent, Journal

SOURCE_LINEAGE = "source"
_SECONDS_PER_RESIZED_CALL = 30


class SourceRun(msgspec.Struct):
    build: Build
    tests: Journal = msgspec.field(default_factory=Journal)
    cases: list[ReplayCase] = []
    expected: Journal = msgspec.field(default_factory=Journal)

    @property
    def error(self) -> str | None:
        """Why the source's side cannot be relied on."""
        if self.build.result == "failed":
            return f"the source commit does not build: {self.build.detail}"
        error = self.tests.error or self.expected.error
        return error and f"on the source commit, {error}"

    @property
    def is_repeatable(self) -> bool:
        journals = (self.tests, self.expected)
        return not (self.error or any(journal.depends_on_machine for journal in journals))


@dataclass(frozen=True)
class Recording:
    source: SourceRun
    calls: Path
    expected: Path


@memoized
def own_version() -> str:
    """Return a digest of our own code that makes evidence."""
    package = Path(__file__).parent.parent
    parts = ("parity", "build", "source")
    files = sorted(file for part in parts for file in (package / part).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@contextmanager
def recorded(
    builder: Builder, runner: Runner, scope: Scope, commit: CommitId, *, fresh: bool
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
        file = folder / "source.json"
        source = None if fresh else checksummed.read(file, SourceRun, calls, expected, logs)
        if source:
            source.build = replace(source.build, seconds=0, log=None)
            shutil.copytree(logs, runner.logs, dirs_exist_ok=True)
        else:
            cache.empty(folder)
            for each in (calls, expected, logs):
                each.mkdir()
            source = _record(builder, runner, scope, commit, calls, expected)
            for log in runner.logs.glob("*-source.log"):
                shutil.copy(log, logs)
            if source.is_repeatable:
                checksummed.write(file, source, calls, expected, logs)
        yield Recording(source, calls, expected)


def _record(
    builder: Builder, runner: Runner, scope: Scope, commit: CommitId, calls: Path, expected: Path
) -> SourceRun:
    with builder.built("source", commit, SOURCE_LINEAGE) as built:
        source = SourceRun(built.record)
        if built.ok:
            source.tests = runner.tests(built, scope, recording=calls)
        if source.error:
            return source

        def expect(cases: list[ReplayCase]) -> Journal:
            return runner.replay(built, scope, "expect", cases, recording=calls, expected=expected)

        source.cases = cases_of(source.tests, runner.torch_types, runner.config.timeout)
        source.expected = expect([case for case in source.cases if not case.is_resized])
        if not source.error:
            source.expected.ends |= _safe_ends([c for c in source.cases if c.is_resized], expect)
    return source


def _safe_ends(
    cases: list[ReplayCase], expect: Callable[[list[ReplayCase]], Journal]
) -> dict[str, EndEvent]:
    """Return the resized cases that the source accepts in a process that then ends cleanly.

    A kernel that does not check shapes may corrupt memory, and crash a later call.
    """
    for case in cases:
        case.limit = min(case.limit, _SECONDS_PER_RESIZED_CALL)
    for _ in range(2):
        journal = expect(cases)
        crashed = {case.group for case in cases if journal.outcome(case.id) == "stopped"}
        cases = [c for c in cases if journal.outcome(c.id) == "accepted" and c.group not in crashed]
        if not (crashed or journal.error):
            return {case.id: journal.ends[case.id] for case in cases}
    return {}

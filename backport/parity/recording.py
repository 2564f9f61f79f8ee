"""Records one side's calls and learns what they give. The source's serves any number of targets.

For scale: all of mmcv 2.x's op tests record about 0.4 GiB on the CPU. The largest call is 305 MiB.
"""

import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

from backport import cache, store
from backport.build import Built
from backport.locks import digest
from backport.model import Build
from backport.parity.cases import (
    is_internal,
    recorded_cases,
    smaller_cases,
    variations_of,
    wrapped_kernels,
)
from backport.parity.hints import Hints, hints_of
from backport.parity.journal import Journal
from backport.parity.probe.protocol import Origin, ReplayCase, ReplayOptions
from backport.parity.scope import Scope
from backport.parity.sides import Sides
from backport.store import own_version
from backport.temporary import make_empty, remove_tree

VARIATIONS_PER_SECOND = 20
"""The search stops early if it is slower than this, in processor time."""
MOST_STOPS_PER_FUNCTION = 6


class Recording(msgspec.Struct):
    build: Build
    tests: Journal = msgspec.field(default_factory=Journal)
    cases: list[ReplayCase] = []
    expected: Journal = msgspec.field(default_factory=Journal)
    search_error: str | None = None
    """Why the variations stopped early. Those that were accepted still count."""

    @property
    def error(self) -> str | None:
        """Why this side cannot be relied on."""
        name = "the source commit" if self.build.side == "source" else "the release branch"
        if self.build.result == "failed":
            return f"{name} does not build: {self.build.detail}"
        error = self.tests.error or self.expected.error
        return error and f"on {name}, {error}"

    @property
    def is_repeatable(self) -> bool:
        journals = (self.tests, self.expected)
        return not (self.error or any(journal.depends_on_machine for journal in journals))

    @property
    def accepted(self) -> list[ReplayCase]:
        cases = [] if self.error else self.cases
        return [case for case in cases if self.expected.outcome(case.id) == "accepted"]


class SourceRecording:
    """The source's recording in the cache. Its folder is known before anything runs."""

    def __init__(self, sides: Sides, scope: Scope) -> None:
        self._sides, self._scope = sides, scope
        builder, runner = sides.builder, sides.runner
        self._hints = hints_of(scope, sides.differences, scope.watched)
        self._budget = runner.config.budget
        if sides.have_same_code("source", "backport"):
            self._budget //= 4  # The search can then only reach more lines.
        self._key = digest(
            own_version(),
            (scope.tree.id, scope.tests, scope.watched, scope.changed, self._hints, self._budget),
            (scope.choice.likely, scope.choice.narrowed),
            (runner.devices, runner.config, builder.config),
            builder.interpreter.fingerprint,
        )
        self.folder = cache.reserve("recordings", self._key) / "recorded"
        """The part of the entry that the probe writes."""
        if not self.folder.is_dir():
            make_empty(self.folder)

    @contextmanager
    def open(self, *, fresh: bool) -> Iterator[Recording]:
        sides, scope, runner = self._sides, self._scope, self._sides.runner
        what = "the source's recording"
        with cache.entry("recordings", self._key, what, runner.progress) as entry:
            file, logs = entry / "source.json", entry / "logs"
            parts = (self.folder / "calls", self.folder / "expected", logs)
            source = None if fresh else store.read(file, Recording, *parts)
            if source:
                source.build = replace(source.build, seconds=0, log=None)
                sides.note_build(source.build)
                shutil.copytree(logs, runner.logs, dirs_exist_ok=True)
            else:
                remove_tree(file)
                make_empty(self.folder)
                make_empty(logs)
                with sides.built("source") as built:
                    source = record(sides, built, scope, scope.watched, self._hints, self._budget)
                for log in runner.logs.glob("*-source.log"):
                    shutil.copy(log, logs)
                if source.is_repeatable:
                    store.write(file, source, *parts)
            yield source


def record(
    sides: Sides, built: Built, scope: Scope, watched: Sequence[str], hints: Hints, budget: int
) -> Recording:
    origin: Origin = "source" if built.record.side == "source" else "target"
    runner, folder = sides.runner, sides.recordings[origin]
    for name in ("calls", "expected"):
        (folder / name).mkdir(parents=True)
    found = Recording(built.record)
    if built.ok:
        found.tests = runner.tests(built, scope, recording=folder / "calls", watched=watched)
    if found.error:
        return found
    cases = recorded_cases(found.tests, origin, runner.config.timeout)
    cases = [case for case in cases if case.call.device in ("cpu", *runner.torch_types)]
    options = ReplayOptions(literals=hints.literals)
    found.expected = sides.replay(built, "expect", cases, options)
    if smaller := smaller_cases(cases, found.expected):
        cases += smaller
        more = sides.replay(built, "expect", smaller, options)
        found.expected = found.expected.with_results_of(more)
    if origin == "target":  # A kernel's own signature is no promise to users.
        wrapped = wrapped_kernels(cases, found.expected)
        cases = [case for case in cases if not is_internal(case, wrapped)]
    varied = [] if found.error else variations_of(cases, found.expected, budget, hints.in_focus)
    found.cases = [case for case in (*cases, *varied) if case.device in runner.torch_types]
    found.expected.ends = {
        id: dataclasses.replace(end, options=[]) for id, end in found.expected.ends.items()
    }
    # In a process of their own, since a variation may corrupt memory.
    search = sides.replay(
        built,
        "expect",
        [case for case in found.cases if case.steps],
        ReplayOptions(
            most_stops=MOST_STOPS_PER_FUNCTION,
            full_exit=origin == "source",
            seconds=budget / VARIATIONS_PER_SECOND,
        ),
    )
    found.expected = found.expected.with_results_of(search)
    found.search_error = search.error
    return found

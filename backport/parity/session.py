"""One run of build and parity, for one backport on one machine."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from backport.build import Builder, Built
from backport.config import Config
from backport.model import FileCoverage
from backport.parity import coverage
from backport.parity.absent import compile_for_absent_devices
from backport.parity.cases import ReplayCase
from backport.parity.commits import Commits
from backport.parity.gaps import reached_and_gaps
from backport.parity.outcomes import FAILED, RERUNS, classify, may_be_flaky
from backport.parity.recording import SOURCE_LINEAGE, Recording, SourceRun, recorded
from backport.parity.rows import Observed, OpTable
from backport.parity.runner import Runner
from backport.parity.scope import Scope
from backport.parity.supervisor import Journal
from backport.results import Gap, Run

# A call that takes this many times as long as on the source, and this many seconds, has hung.
_SLOWDOWN, _LEAST_SECONDS = 20, 30


@dataclass
class Session:
    builder: Builder
    runner: Runner
    config: Config
    commits: Commits
    scope: Scope
    source_scope: Scope | None
    scratch: Path
    fresh: bool = False
    _seen: Observed = field(default_factory=Observed)
    _reruns: list[Journal] = field(default_factory=list)
    _before: Journal = field(default_factory=Journal)

    def run(self, *, compare: bool = True) -> Run:
        """Build the backport. With `compare`, also test it and compare it with the source."""
        seen = self._seen
        # First, because a backport that does not build makes the rest pointless.
        with self.builder.built("backport", self.commits.head, self.commits.branch) as built:
            seen.builds.append(built.record)
        if not built.ok and (error := self.builder.interpreter.torch_error):
            note = f"{built.python} cannot import torch ({error}). See --python."
            return Run(builds=seen.builds, notes=[note])
        if not (built.ok and compare):
            return Run(builds=seen.builds, tested=built.ok)
        if not self.builder.interpreter.has_pytest:
            seen.cause = f"{built.python} has no pytest"
        elif self.source_scope and self.commits.source:
            source = (self.source_scope, self.commits.source)
            with recorded(self.builder, self.runner, *source, fresh=self.fresh) as recording:
                seen.source = recording.source
                seen.builds.append(recording.source.build)
                self._test_backport(recording)
        else:
            seen.cause = "no source commit is known to compare with"
            self._test_backport(None)
        return self._summary()

    @property
    def is_repeatable(self) -> bool:
        """Whether the code alone decided the results, so that they may be cached."""
        seen = self._seen
        return (
            not any(j.depends_on_machine for j in (seen.tests, seen.replayed, self._before))
            and not (seen.tests.error or seen.replayed.error)
            and (not seen.source or seen.source.is_repeatable)
            and all(build.result != "failed" for build in seen.builds)
        )

    def _test_backport(self, recording: Recording | None) -> None:
        seen = self._seen
        with self.builder.built("backport", self.commits.head, self.commits.branch) as built:
            if not built.ok:
                seen.builds[0] = built.record
                return
            seen.tests = self.runner.tests(built, self.scope)
            failing = [end.id for end in seen.tests.ends.values() if end.outcome in FAILED]
            for seed in range(1, RERUNS + 1):
                if tests := [test for test in failing if may_be_flaky(seen.tests.ends[test])]:
                    self._reruns.append(self.runner.tests(built, self.scope, only=tests, seed=seed))
                    failing = [t for t in failing if self._reruns[-1].outcome(t) != "passed"]
            if recording and not recording.source.error:
                seen.cases = list(self._accepted_cases(recording.source))
                seen.replayed = self._replay(built, "compare", seen.cases, recording)
        self._run_baselines(recording, failing)

    def _accepted_cases(self, source: SourceRun) -> Iterator[ReplayCase]:
        """Yield the cases that the source accepted, with their settings for the backport."""
        for case in source.cases:
            call, end = case.call, source.expected.ends.get(case.id)
            if end and end.outcome == "accepted":
                reference = None if call.is_kernel else self.config.parity.references.get(call.name)
                has_peer = bool(reference) or (case.device != "cpu" and call.kind != "extension")
                yield replace(
                    case,
                    limit=min(case.limit, round(max(_LEAST_SECONDS, _SLOWDOWN * end.seconds))),
                    group=f"{call.function} {case.device}",
                    reference=reference,
                    has_peer=has_peer and case.suits_a_peer,
                )

    def _replay(
        self, built: Built, mode: str, cases: list[ReplayCase], recording: Recording
    ) -> Journal:
        is_baseline = built.record.side in ("source-parent", "target")
        folders = {name: self.scratch / name for name in ("before", "differences")}
        for folder in folders.values():
            folder.mkdir(exist_ok=True)
        return self.runner.replay(
            built,
            self.scope,
            mode,
            cases,
            recording=recording.calls,
            expected=folders["before"] if is_baseline else recording.expected,
            expected_after=recording.expected if is_baseline else None,
            differences=folders["differences"],
        )

    def _run_baselines(self, recording: Recording | None, failing: list[str]) -> None:
        """Repeat what failed or differed on the commits before the pick, to see if it is new."""
        seen, commits = self._seen, self.commits
        differing = [c for c in seen.cases if seen.replayed.outcome(c.id) == "differs"]
        recalled = Journal()
        if recording and differing and (parent := commits.source_parent):
            with self.builder.built("source-parent", parent, SOURCE_LINEAGE) as built:
                seen.builds.append(built.record)
                if built.ok:
                    recalled = self._replay(built, "recall", differing, recording)
        differing = _with_outcome("accepted", differing, recalled)
        if not (differing or failing):
            return
        with self.builder.built("target", commits.base, commits.branch) as built:
            seen.builds.append(built.record)
            if built.ok and failing:
                self._before = self.runner.tests(built, self.scope, only=failing)
            if built.ok and recording:
                judged = self._replay(built, "drift", differing, recording)
                seen.drifted = {case.id for case in _with_outcome("drift", differing, judged)}

    def _summary(self) -> Run:
        seen, scope = self._seen, self.scope
        source_tests = seen.source.tests if seen.source else Journal()
        for end in seen.tests.ends.values():
            seen.test_results.append(classify(end, self._reruns, self._before, source_tests))
        seen.compiled = compile_for_absent_devices(self.builder, scope, self.commits)
        native: list[FileCoverage] = []
        why_not = None
        if self.config.parity.cpp_coverage:
            native, why_not = coverage.of_native(self.builder, self.runner, scope, self.commits)
        reached, gaps = reached_and_gaps(scope, self.runner, seen, native)
        if why_not:
            gaps.append(Gap("coverage-not-measured", f"C++ coverage was not measured: {why_not}."))
        return Run(
            tested=True,
            builds=seen.builds,
            ops=OpTable(scope, self.runner, seen).rows(),
            tests=seen.test_results,
            coverage=coverage.of_python(scope, seen.tests) + native,
            gaps=gaps,
            reached=reached,
            notes=[*self._what_was_not_measured(native), *_what_was_left_out(seen)],
        )

    def _what_was_not_measured(self, measured: list[FileCoverage]) -> Iterator[str]:
        changed = {path for path, lines in self.scope.changed_lines.items() if lines}
        if paths := sorted(changed & self.scope.native - {file.path for file in measured}):
            hint = " `parity.cpp-coverage = true` measures it for the CPU."
            hint = "" if self.config.parity.cpp_coverage else hint
            yield (
                f"Which changed lines of {', '.join(paths)} ran was not measured: "
                f"a kernel can pass with a branch that no call takes.{hint}"
            )


def _with_outcome(outcome: str, cases: list[ReplayCase], journal: Journal) -> list[ReplayCase]:
    """Return the cases that had this outcome, or none if the run cannot be trusted."""
    return [] if journal.error else [c for c in cases if journal.outcome(c.id) == outcome]


def _what_was_left_out(seen: Observed) -> Iterator[str]:
    if not seen.source:
        return
    tests = seen.source.tests
    for why, count in tests.done.left_out.items():
        yield f"Calls not recorded, {why}: {count}."
    for limit in dict.fromkeys(call.over for call in tests.oversized):
        names = ", ".join(sorted({call.name for call in tests.oversized if call.over == limit}))
        yield f"Calls of {names} were over {limit}, and were not recorded or compared."
    made = [] if seen.source.error else seen.source.cases
    if lost := {c.id for c in made if c.variation == "recorded"} - {c.id for c in seen.cases}:
        yield f"Recorded calls that the source could not repeat: {len(lost)}."

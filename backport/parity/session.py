"""One run of build and parity, for one backport on one machine."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from backport.build import Builder, Built
from backport.config import Config
from backport.model import Build, FileCoverage, OpResult, TestResult
from backport.parity import coverage
from backport.parity.absent import compile_for_absent_devices
from backport.parity.cases import Case
from backport.parity.commits import Commits
from backport.parity.outcomes import RERUNS, classify, failures, may_be_flaky
from backport.parity.recording import SOURCE_LINEAGE, Recording, is_repeatable, recorded
from backport.parity.rows import Observed, op_rows
from backport.parity.runner import Runner
from backport.parity.scope import Scope
from backport.parity.supervisor import Journal
from backport.source.file_types import is_native

# A call that takes this many times as long as on the source, and this many seconds, has hung.
_SLOWDOWN, _LEAST_SECONDS = 20, 30


class Proof(msgspec.Struct):
    builds: list[Build] = []
    ops: list[OpResult] = []
    tests: list[TestResult] = []
    coverage: list[FileCoverage] = []
    concerns: list[str] = []
    notes: list[str] = []
    tested: bool = False
    repeatable: bool = True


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
    proof: Proof = field(default_factory=Proof)
    _seen: Observed = field(default_factory=Observed)
    _reruns: list[Journal] = field(default_factory=list)
    _before: Journal = field(default_factory=Journal)

    def run(self) -> Proof:
        proof, seen = self.proof, self._seen
        # First, because a backport that does not build makes the rest pointless.
        with self.builder.built("backport", self.commits.head, self.commits.branch) as built:
            proof.builds.append(built.record)
        if not built.ok:
            proof.repeatable = False
            if error := self.builder.interpreter.torch_error:
                proof.notes.append(f"{built.python} cannot import torch ({error}). See --python.")
            return proof
        proof.tested = True
        if not self.builder.interpreter.has_pytest:
            seen.cause = f"{built.python} has no pytest"
        elif self.source_scope and self.commits.source:
            source = (self.source_scope, self.commits.source)
            with recorded(self.builder, self.runner, *source, fresh=self.fresh) as recording:
                seen.source = recording.source
                proof.builds.append(recording.source.build)
                self._exercise(recording)
        else:
            seen.cause = "no source commit is known to compare with"
            self._exercise(None)
        self._conclude()
        return proof

    def _exercise(self, recording: Recording | None) -> None:
        seen = self._seen
        with self.builder.built("backport", self.commits.head, self.commits.branch) as built:
            if not built.ok:
                self.proof.builds[0] = built.record
                return
            seen.tests = self.runner.tests(built, self.scope)
            failing = failures(seen.tests)
            for seed in range(1, RERUNS + 1):
                if tests := [test for test in failing if may_be_flaky(seen.tests.ends[test])]:
                    self._reruns.append(self.runner.tests(built, self.scope, only=tests, seed=seed))
                    failing = [t for t in failing if self._reruns[-1].outcome(t) != "passed"]
            if recording and not recording.source.trouble:
                seen.cases = self._accepted(recording)
                seen.replayed = self._replay(built, "compare", seen.cases, recording)
        self._ask_the_past(recording, failing)

    def _accepted(self, recording: Recording) -> list[Case]:
        cases = []
        references = self.config.parity.references
        for case in recording.source.cases:
            end = recording.source.expected.ends.get(case.id)
            if end and end.outcome == "accepted":
                call = case.call
                reference = None if call.is_kernel else references.get(call.name)
                cases.append(
                    msgspec.structs.replace(
                        case,
                        limit=min(case.limit, round(max(_LEAST_SECONDS, _SLOWDOWN * end.seconds))),
                        group=f"{call.function} {case.device}",
                        reference=reference,
                        has_peer=case.suits_a_peer
                        and bool(reference or (case.device != "cpu" and call.kind != "extension")),
                    )
                )
        return cases

    def _replay(self, built: Built, mode: str, cases: list[Case], recording: Recording) -> Journal:
        is_past = built.record.side in ("source-parent", "target")
        folders = {name: self.scratch / name for name in ("before", "differences")}
        for folder in folders.values():
            folder.mkdir(exist_ok=True)
        return self.runner.replay(
            built,
            self.scope,
            mode,
            cases,
            recording=recording.calls,
            expected=folders["before"] if is_past else recording.expected,
            expected_after=recording.expected if is_past else None,
            differences=folders["differences"],
        )

    def _ask_the_past(self, recording: Recording | None, failing: list[str]) -> None:
        """Build what came before the pick, but only if something may not be the pick's fault."""
        seen, commits = self._seen, self.commits
        differing = [c for c in seen.cases if seen.replayed.outcome(c.id) == "differs"]
        if recording and differing and commits.source_parent:
            with self.builder.built(
                "source-parent", commits.source_parent, SOURCE_LINEAGE
            ) as built:
                self.proof.builds.append(built.record)
                ran = self._replay(built, "recall", differing, recording) if built.ok else Journal()
            differing = [
                c for c in differing if ran.outcome(c.id) == "accepted" and not ran.trouble
            ]
        else:
            differing = []
        if not (differing or failing):
            return
        with self.builder.built("target", commits.base, commits.branch) as built:
            self.proof.builds.append(built.record)
            if built.ok and failing:
                self._before = self.runner.tests(built, self.scope, only=failing)
            if built.ok and recording:
                judged = self._replay(built, "drift", differing, recording)
                drifted = (case.id for case in differing if judged.outcome(case.id) == "drift")
                seen.drifted = set() if judged.trouble else set(drifted)

    def _conclude(self) -> None:
        proof, seen = self.proof, self._seen
        seen.builds = proof.builds
        source_tests = seen.source.tests if seen.source else Journal()
        proof.tests = classify(seen.tests, self._reruns, self._before, source_tests)
        seen.broken = {test.id for test in proof.tests if test.outcome == "failed"}
        seen.compiled = compile_for_absent_devices(self.builder, self.scope, self.commits)
        proof.ops = op_rows(self.scope, self.config, self.runner, seen)
        self._measure_coverage()
        proof.concerns += self._concerns()
        proof.notes += _what_was_left_out(seen)
        source_replays = seen.source.expected if seen.source else Journal()
        proof.repeatable = (
            is_repeatable(seen.tests, seen.replayed, self._before, source_tests, source_replays)
            and not (seen.tests.trouble or seen.replayed.trouble)
            and not (seen.source and seen.source.trouble)
            and all(build.result != "failed" for build in proof.builds)
        )

    def _measure_coverage(self) -> None:
        proof = self.proof
        proof.coverage = coverage.of_python(self.scope, self._seen.tests)
        hint = " `parity.cpp-coverage = true` measures it for the CPU."
        if self.config.parity.cpp_coverage:
            native, gaps = coverage.of_native(self.builder, self.runner, self.scope, self.commits)
            proof.coverage += native
            proof.concerns += gaps
            hint = ""
        measured = {file.path for file in proof.coverage}
        changed = (path for path, lines in self.scope.changed_lines.items() if lines)
        if paths := [path for path in changed if is_native(path) and path not in measured]:
            proof.notes.append(
                f"Which changed lines of {', '.join(paths)} ran was not measured: "
                f"a kernel can pass with a branch that no call takes.{hint}"
            )

    def _concerns(self) -> list[str]:
        seen = self._seen
        if cause := seen.why_nothing_ran():
            return [f"Parity could not run: {cause}."]
        concerns = []
        if unreached := coverage.unreached(self.scope, seen.tests, self.runner.devices):
            concerns.append(f"No test runs the changed code of {', '.join(unreached)}.")
        outcomes = {test.outcome for test in self.proof.tests}
        if self.scope.code and not self.proof.ops and not outcomes & {"passed", "no-op-called"}:
            concerns.append("No passing test covers this change.")
        own = [
            test.id
            for test in self.proof.tests
            if test.outcome == "failed-before" and test.id.partition("::")[0] in self.scope.changed
        ]
        if own:
            concerns.append(
                f"The pick changes {own[0]}, which fails, though not through its fault."
            )
        for name, reference in self.config.parity.references.items():
            cases = [case for case in seen.cases if case.reference and case.call.name == name]
            ends = (seen.replayed.ends.get(case.id) for case in cases)
            if cases and not any(end and end.peer for end in ends):
                concerns.append(f"The reference {reference} did not import, or took no call.")
        return concerns


def _what_was_left_out(seen: Observed) -> Iterator[str]:
    if not seen.source:
        return
    tests = seen.source.tests
    for why, count in tests.done.left_out.items():
        yield f"Calls not recorded, {why}: {count}."
    for limit in dict.fromkeys(call.over for call in tests.oversized):
        names = ", ".join(sorted({call.name for call in tests.oversized if call.over == limit}))
        yield f"Calls of {names} were over {limit}, and were not recorded or compared."
    made = [] if seen.source.trouble else seen.source.cases
    if lost := {c.id for c in made if c.variation == "recorded"} - {c.id for c in seen.cases}:
        yield f"Recorded calls that the source could not repeat: {len(lost)}."

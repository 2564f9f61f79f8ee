"""One run of build and parity, for one backport on one machine. Each step returns a value."""

import dataclasses
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field

from msgspec.structs import replace

from backport.build import Built
from backport.config import Config
from backport.parity import coverage
from backport.parity.absent import compile_for_absent_devices
from backport.parity.baselines import find_blame
from backport.parity.callers import callers_that_ran
from backport.parity.clearing import cleared
from backport.parity.effect import compare_traces
from backport.parity.examples import examples_of
from backport.parity.excuses import with_excuses
from backport.parity.gaps import reached_and_gaps
from backport.parity.interpreted import with_interpreted_parts
from backport.parity.journal import Journal
from backport.parity.native_coverage import NativeCoverage, native_coverage
from backport.parity.notes import notes_on
from backport.parity.observed import Observed
from backport.parity.outcomes import (
    FAILED,
    RERUNS,
    classify,
    fails_without,
    is_known_to_fail,
    may_be_flaky,
)
from backport.parity.own_tests import with_proofs, with_proved_rows
from backport.parity.recording import Recording, SourceRecording
from backport.parity.release import Release, run_release
from backport.parity.replaying import replay_on_backport
from backport.parity.rows import OpTable
from backport.parity.server import serving
from backport.parity.shipping import check_shipping
from backport.parity.sides import Sides
from backport.parity.slowdown import slowdowns
from backport.parity.supervisor import JobFolder
from backport.parity.widening import tests_that_reach_more
from backport.results import Gap, Run
from backport.temporary import temporary_folder


@dataclass(frozen=True)
class Finished:
    run: Run
    is_repeatable: bool
    """The code alone decided the results, so they may be cached."""
    found: Mapping[str, list[str]] = field(default_factory=dict)
    """Tests that were left out, and that reach parts which the others did not."""


def build_only(sides: Sides) -> Finished:
    with sides.built("backport") as built:
        python = sides.builder.interpreter
        error = not built.ok and python.torch_error
        notes = [f"{built.python} cannot import torch ({error}). See --python."] if error else []
        return Finished(Run(builds=[built.record], tested=built.ok, notes=notes), built.ok)


def build_and_compare(sides: Sides, config: Config, *, fresh: bool) -> Finished:
    """Build the backport, test it, and compare it with the other three commits."""
    python = sides.builder.interpreter
    with ExitStack() as stack:
        source = None
        if sides.source_scope:
            source = SourceRecording(sides, sides.source_scope)
            sides.recordings["source"] = source.folder
        jobs = JobFolder(stack.enter_context(temporary_folder()))
        jobs.reset()
        server = stack.enter_context(serving(python, jobs.allowing(sides.sandbox_for_all())))
        timeout = sides.builder.config.timeout
        sides.runner = dataclasses.replace(
            sides.runner, jobs=jobs, build_timeout=timeout, server=server
        )

        release = None
        # The target comes first because it shares the backport's worktree.
        if source and python.has_pytest and sides.scope.changes_code:
            release = run_release(sides, config)
        if not (build := build_only(sides)).run.tested:
            return build
        if not python.has_pytest:
            seen = Observed(builds=sides.builds, cause=f"{python.path} has no pytest")
            return Finished(_summary(sides, seen, []), is_repeatable=True)
        recording = stack.enter_context(source.open(fresh=fresh)) if source else None
        return _test_and_compare(sides, recording, release)


def _test_and_compare(sides: Sides, source: Recording | None, release: Release | None) -> Finished:
    scope, runner = sides.scope, sides.runner
    with sides.built("backport") as built:
        if not built.ok:
            return Finished(Run(builds=sides.builds), is_repeatable=False)
        counts = sides.scratch / "test-counts"
        tests = runner.tests(built.counting_in(counts), scope)
        reruns, failing = _rerun_failures(sides, built, tests, release)
        replay, gaps = replay_on_backport(
            sides, built, tests, source, release.recording if release else None
        )
        native = _native_coverage(sides, built, tests, source, release)
        callers_run = callers_that_ran(sides, built, tests, counts)
    if not runner.interpreter.stand_in:
        gaps += slowdowns(sides, replay)
    blame = with_excuses(sides, replay, find_blame(sides, replay))
    before = release.recording.tests if release else _on_target(sides, failing)
    picked_before = release.picked_tests if release else Journal()
    baselines = (before, picked_before, source.tests if source else Journal())
    results = [classify(end, reruns, *baselines, scope.changed) for end in tests.ends.values()]
    if not runner.interpreter.stand_in:
        results = with_proofs(results, tests, sides.traces["backport"], native)
    seen = Observed(
        source=replay.source,
        release=replay.release,
        tests=tests,
        cases=replay.cases,
        replayed=replay.replayed,
        builds=sides.builds,
        blame=blame,
        test_results=results,
        native=native,
        callers_run=callers_run,
        cause=None if source else "no source commit is known to compare with",
    )
    run = _summary(sides, seen, gaps)
    if source and not seen.why_nothing_ran():
        has_failed = "fault" in blame.values() or any(t.outcome == "failed" for t in results)
        reached = [*run.reached, *run.reached_on_stand_in]
        may_widen = not (has_failed or scope.wishes.found)
        if may_widen and (found := tests_that_reach_more(sides, reached)):
            return Finished(run, is_repeatable=False, found=found)
        run = _with_traces_compared(run, sides, seen, source)
    journals = (tests, before, picked_before)
    is_repeatable = (
        not (sides.depends_on_machine or any(each.depends_on_machine for each in journals))
        and not (tests.error or replay.replayed.error)
        and (not source or source.is_repeatable)
        and all(build.result != "failed" for build in sides.builds)
    )
    return Finished(run, is_repeatable)


def _native_coverage(
    sides: Sides, built: Built, tests: Journal, source: Recording | None, release: Release | None
) -> NativeCoverage:
    """Count the lines of the compared calls, and of the tests that only pass with the pick."""
    scope, runner = sides.scope, sides.runner
    if not (source and scope.native and runner.config.cpp_coverage):
        return NativeCoverage()
    fixed = [
        end.id
        for end in tests.ends.values()
        if release and end.outcome == "passed" and not runner.interpreter.stand_in
        if fails_without(end.id, release.recording.tests, release.picked_tests, scope.changed)
    ]
    runner.tests(built.counting_in(sides.counts), scope, only=fixed)
    if not (fixed or source.accepted):
        return NativeCoverage()
    return native_coverage(built, sides.counts, scope, runner)


def _with_traces_compared(run: Run, sides: Sides, seen: Observed, source: Recording) -> Run:
    effect = compare_traces(sides, source.tests, seen.tests)
    known = {each.key: sides.both.pair_named(each.path, each.name) for each in sides.differences}
    new = [(each, pair) for each, pair in effect.differences if each.key not in known]
    pairs = known | {each.key: pair for each, pair in effect.differences if pair}
    shipping = check_shipping(sides, effect.used_files)
    return replace(
        run,
        differences=[each for each, _ in new],
        reached=[*run.reached, *cleared(sides, seen, pairs)],
        gaps=[*effect.gaps, *shipping.gaps, *run.gaps],
        notes=[*run.notes, *shipping.notes],
    )


def _rerun_failures(
    sides: Sides, built: Built, tests: Journal, release: Release | None
) -> tuple[list[Journal], list[str]]:
    """Run newly failed tests with other seeds. Return those runs, and the tests that still fail."""
    reruns = []
    before = release.recording.tests if release else Journal()
    failing = [
        end.id
        for end in tests.ends.values()
        if end.outcome in FAILED and not is_known_to_fail(end, before, sides.scope.changed)
    ]
    for seed in range(1, RERUNS + 1):
        if chosen := [test for test in failing if may_be_flaky(tests.ends[test])]:
            reruns.append(sides.runner.tests(built, sides.scope, only=chosen, seed=seed))
            failing = [test for test in failing if reruns[-1].outcome(test) != "passed"]
    return reruns, failing


def _on_target(sides: Sides, tests: list[str]) -> Journal:
    """Run some tests without the pick."""
    if not tests:
        return Journal()
    with sides.built("target") as built:
        return sides.runner.tests(built, sides.scope, only=tests) if built.ok else Journal()


def _summary(sides: Sides, observed: Observed, gaps: list[Gap]) -> Run:
    scope, runner = sides.scope, sides.runner
    compiled = compile_for_absent_devices(sides.builder, scope, sides.corners)
    seen = dataclasses.replace(observed, compiled=compiled)
    table = OpTable(scope, runner, seen, sides.scope_of("source"))
    rows = table.rows(examples_of(sides, table.failing_cases(), seen.replayed))
    rows = with_proved_rows(rows, seen.test_results, seen.tests, sides.traces["backport"])
    reached, open_gaps = reached_and_gaps(scope, runner, seen, rows)
    run = Run(
        tested=True,
        builds=seen.builds,
        ops=rows,
        tests=seen.test_results,
        coverage=coverage.of_python(scope, seen.tests) + seen.native.files,
        gaps=[*open_gaps, *gaps],
        reached=reached,
        tests_left_out=sorted(scope.choice.left_out),
        notes=notes_on(seen, scope, runner.config),
    )
    return with_interpreted_parts(run, scope) if runner.devices == ["cpu"] else run

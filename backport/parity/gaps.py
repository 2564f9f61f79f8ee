"""Says which parts of a change a run has evidence for, and which it has none for."""

from collections.abc import Iterator, Sequence

from backport.model import FileCoverage
from backport.parity import coverage
from backport.parity.rows import Observed
from backport.parity.runner import Runner
from backport.parity.scope import Scope
from backport.results import Gap


def reached_and_gaps(
    scope: Scope, runner: Runner, seen: Observed, native: Sequence[FileCoverage]
) -> tuple[list[str], list[Gap]]:
    if cause := seen.why_nothing_ran():
        stopped = seen.tests.error or seen.replayed.error
        is_backports_fault = stopped and seen.source and not seen.source.error
        text = f"Parity could not run: {cause}."
        return [], [Gap("tests-stopped" if is_backports_fault else "parity-not-run", text)]
    ran = coverage.files_run(scope, seen.tests, runner.devices)
    ran |= {file.path: bool(file.covered) for file in native}
    parts = [*_files(scope, seen, ran), *_changed_tests(scope, seen), *_references(runner, seen)]
    reached = [gap.subject for has_evidence, gap in parts if has_evidence]
    return reached, [gap for has_evidence, gap in parts if not has_evidence]


def _files(scope: Scope, seen: Observed, ran: dict[str, bool]) -> Iterator[tuple[bool, Gap]]:
    for path, has_run in ran.items():
        yield has_run, Gap("code-not-run", f"No test runs the changed code of {path}.", path)
    for path in scope.data_files:
        text = f"No test read {path}, so nothing shows what its change does."
        yield path in seen.tests.done.opened, Gap("file-not-read", text, path)


def _changed_tests(scope: Scope, seen: Observed) -> Iterator[tuple[bool, Gap]]:
    for test in seen.test_results:
        is_changed = test.id.partition("::")[0] in scope.changed
        if is_changed and test.outcome in ("passed", "failed-before"):
            text = f"Test {test.id} fails, but it also fails without this backport."
            yield test.outcome == "passed", Gap("changed-test-fails", text, test.id)


def _references(runner: Runner, seen: Observed) -> Iterator[tuple[bool, Gap]]:
    for name, reference in runner.config.references.items():
        cases = [case for case in seen.cases if case.reference and case.call.name == name]
        ends = [seen.replayed.ends.get(case.id) for case in cases]
        if cases:
            text = f"The reference {reference} could not be imported, or accepted no call."
            yield any(end and end.peer for end in ends), Gap("reference-not-used", text, reference)

"""Says which parts of a change a run has evidence for, and which it has none for."""

import re
from collections import defaultdict
from collections.abc import Iterator

from backport.parity import coverage
from backport.parity.blame import Blame
from backport.parity.native_coverage import NativeCoverage
from backport.parity.observed import Observed
from backport.parity.release import release_gaps
from backport.parity.runner import Runner
from backport.parity.scope import Scope
from backport.results import Gap, GapCode
from backport.runs import unique

_DTYPE_WORDS = {
    "float16": r"(?<!b)float16|\.half\(|torch\.half\b|::Half\b|\bkHalf\b|_AND_HALF\b",
    "bfloat16": r"bfloat16|BFloat16",
}
_DOUBTS: dict[Blame, tuple[GapCode, str]] = {
    "release-changed": (
        "release-call-changed",
        "{case} worked before the pick, and now differs: {detail}. Check that this is intended.",
    ),
    "unpicked": (
        "unconfirmed-difference",
        "{case} differs: {detail}. An unpicked commit between the picked ones may be the cause.",
    ),
    "unconfirmed": (
        "unconfirmed-difference",
        "{case} differed once, and not when run again: {detail}.",
    ),
    "other-draws": (
        "other-draws",
        "{case} draws other random numbers, so only its statistics were compared. They agree.",
    ),
    "slower": ("slower", "{case} is much slower on the backport: it {detail}."),
}


def reached_and_gaps(
    scope: Scope, runner: Runner, seen: Observed, native: NativeCoverage
) -> tuple[list[str], list[Gap]]:
    if cause := seen.why_nothing_ran():
        stopped = seen.tests.error or seen.replayed.error
        is_backports_fault = stopped and seen.source and not seen.source.error
        text = f"Parity could not run: {cause}."
        code: GapCode = "tests-stopped" if is_backports_fault else "parity-not-run"
        return [], [Gap(code, text)]
    ran = coverage.files_run(scope, seen.tests, runner.devices)
    parts = [*_files(scope, seen, ran), *_changed_tests(scope, seen), *_references(runner, seen)]
    parts += [
        (not p.problem, Gap("code-not-run", f"{p.problem}.", p.subject)) for p in native.parts
    ]
    parts += _dtypes(scope, runner, seen)
    reached = [gap.subject for has_evidence, gap in parts if has_evidence]
    gaps = [gap for has_evidence, gap in parts if not has_evidence]
    if native.why_not:
        text = f"Which native lines ran was not measured: {native.why_not}."
        gaps.append(
            Gap("coverage-not-measured", f"{text} `parity.cpp-coverage = false` does without.")
        )
    return list(dict.fromkeys(reached)), unique([*gaps, *release_gaps(seen), *_doubts(seen)])


def _doubts(seen: Observed) -> Iterator[Gap]:
    """Yield the first difference of each kind and function, unless that has a failed row."""
    failed = {c.call.name for c in seen.cases if seen.blame.get(c.id) in ("fault", "drift")}
    told = set()
    for case in seen.cases:
        blame, name = seen.blame.get(case.id), case.call.name
        if blame and blame in _DOUBTS and name not in failed and (blame, name) not in told:
            told.add((blame, name))
            code, text = _DOUBTS[blame]
            detail = seen.replayed.ends[case.id].detail
            yield Gap(code, text.format(case=case, detail=detail), case.call.function)


def _dtypes(scope: Scope, runner: Runner, seen: Observed) -> Iterator[tuple[bool, Gap]]:
    """Yield the half-precision types that changed lines name. Tests often skip those."""
    agreeing = (case for case in seen.cases if case.origin == "source" and seen.agrees(case))
    compared = {d for case in agreeing if not case.is_searched for d in seen.expected(case).dtypes}
    for path in scope.changed_lines:
        role = scope.layout.role(path)
        if role.kind not in ("kernel", "wrapper") or role.device not in (None, *runner.devices):
            continue
        code = "\n".join(coverage.changed_code(scope, path, runner.devices))
        for dtype, words in _DTYPE_WORDS.items():
            if re.search(words, code):
                text = f"The change to {path} names {dtype}, but no call was compared in {dtype}."
                yield dtype in compared, Gap("code-not-run", text, f"{path}:{dtype}")


def _files(scope: Scope, seen: Observed, ran: dict[str, bool]) -> Iterator[tuple[bool, Gap]]:
    for path, has_run in ran.items():
        yield has_run, Gap("code-not-run", f"No test runs the changed code of {path}.", path)
    for path in scope.data_files:
        text = f"No test read {path}, so nothing shows what its change does."
        yield path in seen.tests.done.opened, Gap("file-not-read", text, path)


def _changed_tests(scope: Scope, seen: Observed) -> Iterator[tuple[bool, Gap]]:
    """Yield one entry for each changed test, with all its parameters."""
    outcomes: dict[str, list[bool]] = defaultdict(list)
    for test in seen.test_results:
        is_changed = test.id.partition("::")[0] in scope.changed
        if is_changed and test.outcome in ("passed", "failed-before"):
            outcomes[test.id.partition("[")[0]].append(test.outcome == "passed")
    for name, passes in outcomes.items():
        text = f"Test {name} fails, but it also fails without this backport."
        yield all(passes), Gap("changed-test-fails", text, name)


def _references(runner: Runner, seen: Observed) -> Iterator[tuple[bool, Gap]]:
    for name, reference in runner.config.references.items():
        cases = [
            case
            for case in seen.cases
            if case.has_peer and case.reference and case.call.name == name
        ]
        ends = [seen.replayed.ends.get(case.id) for case in cases]
        if cases:
            text = f"The reference {reference} could not be imported, or accepted no call."
            yield any(end and end.peer for end in ends), Gap("reference-not-used", text, reference)

"""Gives a report of release 5bc561d the fields that were added since.

That release stored its concerns only as sentences, so here alone a sentence is read as data.
"""

import re

from msgspec.structs import replace

from backport.model import TestResult
from backport.report.schema import Target
from backport.results import Gap, GapCode

_CONCERNS: dict[str, GapCode | None] = {
    r"Nothing was run on (\w+): ": "device-not-run",
    r"The run for .* stopped: ": "run-stopped",
    r"Parity could not run: on the backport": "tests-stopped",
    r"Parity could not run: ": "parity-not-run",
    r"No test runs the changed code of ": "code-not-run",
    r"The pick changes .*, which fails, ": "changed-test-fails",
    r"The reference .* did not import": "reference-not-used",
    r"C\+\+ coverage was not measured": "coverage-not-measured",
    r"A trailer names ": "unknown-source-commit",
    r"It comes from a fork": "fork-not-approved",
    r"An earlier run found: ": "earlier-report",
    # These now follow from the other fields.
    r"No source commit (made|was found)|No passing test covers": None,
}
_UNFINISHED_SEARCH = re.compile("The search for later fixes |Fixes of fixes were followed ")


def migrated(target: Target) -> Target:
    known = {gap.text for gap in target.gaps}
    gaps = [_gap(text) for text in target.concerns if text not in known]
    target = replace(target, gaps=[*target.gaps, *filter(None, gaps)])
    if target.error and target.status == "failed" and not target.codes:
        target = replace(target, codes=["error"])
    if target.needs:
        return target
    unfinished = list(filter(_UNFINISHED_SEARCH.match, target.notes))
    # A report that was too long to store kept its failures as one finding.
    summaries = [finding for finding in target.findings if finding.kind == "earlier-run"]
    ran_nothing = "parity" in target.stages and not (target.builds or target.evidence)
    return replace(
        target,
        needs="nothing" if ran_nothing else "parity",
        gaps=[*target.gaps, *(Gap("fix-search-incomplete", note) for note in unfinished)],
        notes=[note for note in target.notes if note not in unfinished],
        findings=[finding for finding in target.findings if finding not in summaries],
        tests=[*target.tests, *(TestResult(f.path, "failed", f.message) for f in summaries)],
    )


def _gap(text: str) -> Gap | None:
    for pattern, code in _CONCERNS.items():
        if found := re.match(pattern, text):
            return code and Gap(code, text, found[1] if code == "device-not-run" else "")
    return Gap("other", text)

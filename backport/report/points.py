"""What a person should look at: each reason once, with the results that are behind it.

The terminal and the pull request both list these, so that they give the same reasons.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from backport import model
from backport.phrases import count
from backport.report import wording
from backport.report.schema import Target

Item = (
    model.Build
    | model.ConflictedFile
    | model.Difference
    | model.ExtraChange
    | model.Finding
    | model.Hunk
    | model.OpResult
    | model.RelatedCommit
    | model.TestResult
)

ALERTS = frozenset({"resolver-weakened-test", "resolver-changed-build", "reverted"})
"""The codes of reasons that a reviewer must not miss. They come before everything else."""
_CODE_OF_KIND = {model.UNBUILT: "no-build-rule", model.UNCHECKED: "not-checked"}


class Point(Struct, frozen=True):
    text: str
    items: Sequence[Item] = ()
    is_alert: bool = False


class _Group(Struct, frozen=True):
    """Results that belong under one reason."""

    code: str
    items: Sequence[Item]
    otherwise: str = ""
    """What to say if the verdict lacks that reason, as one that failed does."""
    device: str = ""


def points(target: Target) -> list[Point]:
    """Return the alerts, the other reasons, and then the remarks that decide nothing."""
    codes: dict[str, str] = {gap.text: gap.code for gap in target.gaps}
    codes.update(zip(target.reasons, target.codes, strict=False))
    groups = [group for group in _groups(target) if group.items]
    # That no job had a device is why parity did not run on it, so the cause stands for both.
    causes = {gap.subject: gap.text for gap in target.gaps if gap.code == "device-not-run"}
    found: dict[str, Point] = {}
    for text in wording.status_reasons(target):
        code = codes.get(text, "")
        group = next((group for group in groups if code and group.code == code), None)
        if group:
            groups.remove(group)
            cause = causes.get(group.device, text)
            found[cause] = Point(cause, group.items, code in ALERTS)
        else:
            found.setdefault(text, Point(text, is_alert=code in ALERTS))
    remarks = [Point(g.otherwise, g.items, g.code in ALERTS) for g in groups if g.otherwise]
    if target.status == "needs-review" and not wording.was_tested(target):
        untested = "No test was run." if target.builds else "It was not built or tested."
        remarks.append(Point(untested))
    return sorted([*found.values(), *remarks], key=lambda point: not point.is_alert)


def _groups(target: Target) -> Iterator[_Group]:
    """Yield every result that needs attention. Groups of one code are in the verdict's order."""
    yield _Group("conflict", target.conflict.files if target.conflict else [])
    yield from _of_changes(target)
    yield from _of_findings(target)
    yield from _of_runs(target)
    yield from _of_other_commits(target)


def _of_changes(target: Target) -> Iterator[_Group]:
    lost = [hunk for hunk in target.hunks if wording.hunk_severity(hunk) == "error"]
    # The files of a conflict stand for its hunks.
    lost = [hunk for hunk in lost if not (target.conflict and hunk.fate == "conflict")]
    yield _Group("hunk-lost", lost, "Hunks were lost.")
    hunks = [h for h in target.hunks if h.review and wording.hunk_severity(h) != "error"]
    yield _Group("hunk-needs-review", hunks, "Check how these changes were applied.")
    yield _Group("extra-changes", target.extra_changes, "Some changes are in no source commit.")
    differs = "The change depends on code that differs from the source's."
    yield _Group("code-differs", target.differences, differs)


def _of_findings(target: Target) -> Iterator[_Group]:
    by_code: dict[str, list[model.Finding]] = {}
    for finding in target.findings:
        code = _CODE_OF_KIND.get(finding.kind, finding.kind)
        if finding.severity == "error":
            code = "check-failed"
        elif code not in target.codes and code not in ALERTS:
            code = ""
        by_code.setdefault(code, []).append(finding)
    for code, findings in by_code.items():
        summary = f"The checks gave {count(len(findings), findings[0].severity)}."
        yield _Group(code, findings, summary)


def _of_runs(target: Target) -> Iterator[_Group]:
    broken = (build for build in target.builds if wording.build_result(build)[0] == "error")
    builds = [build for build in broken if build.side == "backport"]
    yield _Group("build-failed", builds, "The backport does not build.")
    failed = [row for row in target.ops if row.result == "failed"]
    yield _Group("parity-failed", [row for row in failed if not row.drift], "Parity failed.")
    drift = "The branches already differed before the pick."
    yield _Group("drift", [row for row in failed if row.drift], drift)
    waiting = list(filter(wording.is_awaited, target.ops))
    for device in sorted({row.device for row in waiting}):
        rows = [row for row in waiting if row.device == device]
        yield _Group("op-not-compared", rows, device=device)
    yield _Group("test-failed", wording.tests_with(target, ["failed"]), "Tests fail.")
    yield _Group("flaky-test", wording.tests_with(target, ["flaky"]), "Tests are flaky.")


def _of_other_commits(target: Target) -> Iterator[_Group]:
    for fix in target.fixes:
        if fix.reverts:
            yield _Group("reverted", [fix], "The source branch later reverted part of this change.")
    left_out = [fix for fix in target.fixes if not (fix.picked or fix.reverts)]
    fixes = count(len(left_out), "later commit")
    what = "its documentation" if all(fix.docs_only for fix in left_out) else "this code"
    yield _Group("", left_out, f"It does not include {fixes} that fixed {what}.")
    needed = [commit for commit in target.prerequisites if not commit.picked]
    earlier = count(len(needed), "earlier commit")
    yield _Group("", needed, f"It does not include {earlier} that it may need.")

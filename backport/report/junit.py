"""The report as JUnit XML. Only what ran and passed is a passing case."""

from collections.abc import Iterator
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from backport.phrases import place, short
from backport.report import wording
from backport.report.schema import Report, Target
from backport.report.wording import Tone, printable

_Mark = Literal["failure", "error", "skipped"] | None
_MARKS: dict[Tone, _Mark] = {
    "good": None,
    "bad": "failure",
    "open": "skipped",
    "neutral": "skipped",
}
_TOTALS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


class _Case(NamedTuple):
    group: str
    name: str
    mark: _Mark
    message: str
    detail: str = ""


def render(report: Report) -> bytes:
    root = ElementTree.Element("testsuites", name="backport")
    for target in report.targets:
        branch = printable(target.branch)
        suite = ElementTree.SubElement(root, "testsuite", name=branch)
        for case in _cases(target):
            element = ElementTree.SubElement(
                suite, "testcase", classname=f"{branch}.{case.group}", name=printable(case.name)
            )
            if case.mark:
                mark = ElementTree.SubElement(element, case.mark, message=printable(case.message))
                mark.text = printable(case.detail)
    for element in (root, *root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        for total, tag in _TOTALS.items():
            element.set(total, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _cases(target: Target) -> Iterator[_Case]:
    tone, words = wording.headline(target)
    mark = "error" if target.error else _MARKS[tone]
    yield _Case("backport", "verdict", mark, words, "\n".join(wording.open_points(target)))
    for hunk in wording.notable_hunks(target):
        if wording.needs_review(hunk):
            mark = "failure" if hunk.fate in ("lost", "conflict") else "skipped"
            name = f"{place(hunk.path, hunk.line)} of {short(hunk.source)}"
            yield _Case("hunks", name, mark, f"{hunk.fate}: {hunk.reason}", hunk.original)
    for finding in target.findings:
        mark = "failure" if finding.severity == "error" else "skipped"
        name = f"{finding.kind} at {place(finding.path, finding.line)}"
        yield _Case("checks", name, mark, finding.message)
    for build in target.builds:
        tone, side, words = wording.build_result(build)
        # Another side's broken build leaves parity unproved; it is not the backport's failure.
        mark = "skipped" if tone == "bad" and build.side != "backport" else _MARKS[tone]
        yield _Case("builds", side, mark, words, build.detail)
    for row in target.ops:
        tone, words = wording.op_result(row)
        detail = "\n".join(filter(None, [row.detail, row.command]))
        yield _Case("parity", f"{row.op} on {row.device}", _MARKS[tone], words, detail)
    marks: dict[str, _Mark] = {"passed": None, "failed": "failure"}
    for test in target.tests:
        words = wording.TEST_OUTCOMES[test.outcome]
        yield _Case("tests", test.id, marks.get(test.outcome, "skipped"), words, test.detail)

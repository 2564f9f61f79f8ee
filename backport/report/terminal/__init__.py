"""The report for a person at a terminal. It ends with the verdict, its reasons and what to do.

Lines are never wrapped, so commands can be pasted.
"""

import os
from collections.abc import Iterator, Sequence

from backport.phrases import short, without_colours
from backport.report import wording
from backport.report.points import points
from backport.report.schema import Report, Target
from backport.report.terminal import next_steps, sections
from backport.report.terminal.style import dim, indented, styled
from backport.report.wording import one_line
from backport.runs import unique


def as_text(
    report: Report, colour: bool = False, *, everything: bool = False, typed: Sequence[str] = ()
) -> str:
    """`typed` is the command that made the report, if it can be run again with other options."""
    details = [list(sections.details(target, everything)) for target in report.targets]
    endings = [list(_ending(target, everything, typed)) for target in report.targets]
    if len(details) > 1:
        titles = (styled(f"To {one_line(each.branch)}", "bold") for each in report.targets)
        details = [[title, *lines] for title, lines in zip(titles, details, strict=True)]
    page = "\n\n".join("\n".join(lines) for lines in (*details, *endings) if lines)
    return page if colour else without_colours(page)


def _ending(target: Target, everything: bool, typed: Sequence[str]) -> Iterator[str]:
    tone, words = wording.headline(target)
    yield styled(one_line(target.branch), "bold") + ": " + styled(words, f"bold {tone}")
    for point in points(target):
        alert = styled("Warning:", "bold warning") + " " if point.is_alert else ""
        yield f"  - {alert}{indented(point.text, 4)}"
    if target.status == "failed":
        for folder in unique(os.path.dirname(log) for log in target.logs):
            yield dim(f"Logs: {one_line(folder)}")
    if target.head and target.head_branch and (everything or not target.pull_request):
        pushed = "" if target.pull_request or target.error else " (not published)"
        yield f"Branch: {one_line(target.head_branch)} at {short(target.head)}{pushed}"
    if target.pull_request:
        yield "Pull request: " + styled(one_line(target.pull_request), "bold")
    yield from next_steps.lines(target, typed)

"""The source pull request's one comment: a section for each target, kept from run to run."""

import re
from urllib.parse import quote, unquote

from backport.forge.base import LONGEST_BODY
from backport.report import markdown, wording
from backport.report.escape import code, folded, prose
from backport.report.schema import Target
from backport.runs import unique

TOPIC = "outcomes"
_SECTION = re.compile(r"^<!-- backport:target (\S+) -->$", re.MULTILINE)
_MOST_POINTS = 5
_LONGEST_POINT = 600


def sections(comment: str) -> dict[str, str]:
    """Split the comment into the section of each branch."""
    parts = _SECTION.split(comment.replace("\r\n", "\n"))[1:]
    return {unquote(name): text.strip() for name, text in zip(parts[::2], parts[1::2], strict=True)}


def update_comment(comment: str, targets: list[Target], run_url: str | None) -> str:
    merged = sections(comment) | {target.branch: _section(target, run_url) for target in targets}
    page = _join(merged)
    for name in sorted(merged, key=lambda name: -len(merged[name])):
        if len(page.encode()) > LONGEST_BODY - 100:
            merged[name] = merged[name].partition("\n")[0] + f"\n\n{markdown.CUT}"
            page = _join(merged)
    return page


def _join(parts: dict[str, str]) -> str:
    return "\n\n".join(
        f"<!-- backport:target {quote(name, safe='').replace('-', '%2D')} -->\n{text}"
        for name, text in sorted(parts.items())
    )


def _section(target: Target, run_url: str | None) -> str:
    tone, words = wording.headline(target)
    if target.error and target.status != "failed":
        tone, words = "error", "Not published"
    links = [target.pull_request] if target.pull_request else []
    links += [f"[log]({run_url})"] if run_url else []
    title = f"{markdown.ICONS[tone]} **Backport to {code(wording.short_name(target.branch))}:**"
    blocks = [" · ".join([f"{title} {words}", *links])]
    points = [] if tone == "neutral" else wording.status_reasons(target)
    if target.error:
        points = unique([target.error, *points])
    blocks.append("\n".join(f"- {prose(p[:_LONGEST_POINT])}" for p in points[:_MOST_POINTS]))
    if target.conflict:
        blocks.append(markdown.conflict_help(target))
    elif target.status == "failed" and not (target.error or target.pull_request):
        # No pull request shows the report. Indent quoted markers, so that they start no section.
        report = markdown.render_target(target, LONGEST_BODY // 4)
        blocks.append(folded("The report", _SECTION.sub(r" \g<0>", report)))
    return "\n\n".join(filter(None, blocks))

"""A pull request's body: the report, and a hidden copy that later evidence is added to."""

import base64
import copy
import re
import zlib

from backport.errors import UsageError
from backport.forge.base import LONGEST_BODY
from backport.model import Report, Target, to_json
from backport.report import folder, markdown

_START = "<!-- backport:report -->"
_END = "<!-- backport:end -->"
# Greedy, because a quoted diff may hold the markers too.
_OURS = re.compile(f"{_START}.*{_END}", re.DOTALL)
_STORED = re.compile(rf"<!-- backport:data:1 ([A-Za-z0-9+/=]*) -->\s*{_END}\Z")
_LONGEST_STORED = 20_000


def compose(target: Target, existing: str | None = None, reserve: int = 0) -> str:
    """What people wrote above or below the report in `existing` is kept."""
    before, after = "", ""
    if existing and (ours := _OURS.search(existing)):
        before, after = existing[: ours.start()], existing[ours.end() :]
    elif existing:
        after = f"\n\n{existing}"
    tail = f"\n<!-- backport:data:1 {_pack(target)} -->\n{_END}{after}"
    head = f"{before}{_START}\n"
    room = LONGEST_BODY - reserve - len(head.encode()) - len(tail.encode())
    return head + markdown.render_target(target, room) + tail


def stored_target(body: str | None) -> Target | None:
    """The report that a body was made from. Anyone who may edit the body may have changed it."""
    ours = _OURS.search(body or "")
    if not ours or not (stored := _STORED.search(ours[0])):
        return None
    try:
        content = zlib.decompressobj().decompress(
            base64.b64decode(stored[1]), folder.LARGEST_REPORT
        )
        return folder.decode(content, "The pull request").targets[0]
    except (ValueError, IndexError, zlib.error, UsageError):
        return None


def _pack(target: Target) -> str:
    """Empty where the report is too long even with only the start of each diff and message."""
    for lines in (markdown.DIFF_LINES, 4):
        candidate = copy.deepcopy(target)
        for hunk in candidate.hunks:
            hunk.original = markdown.first_lines(hunk.original, lines)
            hunk.result = markdown.first_lines(hunk.result, lines)
        for extra in candidate.extra_changes:
            extra.diff = markdown.first_lines(extra.diff, lines)
        for test in candidate.tests:
            test.detail = markdown.first_lines(test.detail, lines)
        # Paths of this machine mean nothing to a later run, and would be published.
        candidate.logs, candidate.pull_request = [], None
        for build in candidate.builds:
            build.log = None
        document = to_json(folder.redacted(Report(targets=[candidate])))
        packed = base64.b64encode(zlib.compress(document, 9)).decode()
        if len(packed) <= _LONGEST_STORED:
            return packed
    return ""

"""A pull request's body: the report, and a hidden copy that later evidence is added to."""

import base64
import re
import zlib

import msgspec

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
    """Empty where even the report without its diffs and messages of tests is too long."""
    slim = msgspec.structs.replace(
        target,
        hunks=[msgspec.structs.replace(hunk, original="", result="") for hunk in target.hunks],
        tests=[msgspec.structs.replace(test, detail="") for test in target.tests],
    )
    for candidate in (target, slim):
        # Paths of this machine mean nothing to a later run, and would be published.
        builds = [msgspec.structs.replace(build, log=None) for build in candidate.builds]
        portable = msgspec.structs.replace(candidate, builds=builds, logs=[], pull_request=None)
        document = to_json(folder.redacted(Report(targets=[portable])))
        packed = base64.b64encode(zlib.compress(document, 9)).decode()
        if len(packed) <= _LONGEST_STORED:
            return packed
    return ""

"""A pull request's body: the report, and a hidden copy that later evidence is added to."""

import base64
import copy
import re
import zlib
from collections.abc import Iterator

from msgspec.structs import replace

from backport.errors import UsageError
from backport.forge.base import LONGEST_BODY
from backport.model import Finding, PickedCommit, Report, Target, to_json
from backport.report import folder, markdown
from backport.report.verdict import decide
from backport.report.wording import first_lines

_START = "<!-- backport:report -->"
_END = "<!-- backport:end -->"
# Greedy, because a quoted diff may hold the markers too.
_OURS = re.compile(f"{_START}.*{_END}", re.DOTALL)
_STORED = re.compile(rf"<!-- backport:data:1 ([A-Za-z0-9+/=]*) -->\s*{_END}\Z")
_REMNANT = re.compile(r"<!-- backport:(report|end|data:1 \S*) -->")
_OUTDATED = "---\n\n**What follows is an earlier body. Any verdict in it no longer holds.**"
_LONGEST_STORED = 20_000


def compose(target: Target, existing: str | None = None, reserve: int = 0) -> str:
    """What people wrote above or below the report in `existing` is kept."""
    before, after = "", ""
    if existing and (ours := _OURS.search(existing)):
        before, after = existing[: ours.start()], existing[ours.end() :]
    elif existing:
        # With one marker gone, our old report cannot be told from what people wrote.
        text, remnants = _REMNANT.subn("", existing)
        after = f"\n\n{_OUTDATED}\n\n{text}" if remnants else f"\n\n{text}"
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
        stream = zlib.decompressobj()
        content = stream.decompress(base64.b64decode(stored[1]), folder.LARGEST_REPORT)
        # Only a stream that was read to its end has had its checksum checked.
        return folder.decode(content, "The pull request").targets[0] if stream.eof else None
    except (ValueError, IndexError, zlib.error, UsageError):
        return None


def _pack(target: Target) -> str:
    """The fullest copy that fits. Empty where not even the list of commits does."""
    for candidate in _ever_shorter(target):
        document = to_json(folder.redacted(Report(targets=[candidate])))
        packed = base64.b64encode(zlib.compress(document, 9)).decode()
        if len(packed) <= _LONGEST_STORED:
            return packed
    return ""


def _ever_shorter(target: Target) -> Iterator[Target]:
    yield _shortened(target, markdown.DIFF_LINES)
    yield _shortened(target, 4)
    yield _verdict_only(target)


def _shortened(target: Target, lines: int) -> Target:
    """With only the start of each diff and message."""
    kept = copy.deepcopy(target)
    for hunk in kept.hunks:
        hunk.original = first_lines(hunk.original, lines)
        hunk.result = first_lines(hunk.result, lines)
    for extra in kept.extra_changes:
        extra.diff = first_lines(extra.diff, lines)
    for test in kept.tests:
        test.detail = first_lines(test.detail, lines)
    # Paths of this machine mean nothing to a later run, and would be published.
    kept.logs, kept.pull_request = [], None
    for build in kept.builds:
        build.log = None
    return kept


def _verdict_only(target: Target) -> Target:
    """Proves nothing, but keeps a run on another device from erasing what was wrong."""
    said = [f"An earlier run found: {reason[:300]}" for reason in target.reasons[:10]]
    kept = Target(target.branch, head=target.head, tree=target.tree, base=target.base)
    kept.head_branch, kept.evidence = target.head_branch, target.evidence
    kept.builds = [replace(build, detail="", log=None) for build in target.builds]
    kept.commits = [PickedCommit(commit.source, commit.outcome) for commit in target.commits]
    if target.status == "failed":
        kept.findings = [Finding("earlier-run", "error", "an earlier run", None, " ".join(said))]
    elif target.status == "needs-review":
        kept.concerns = said
    decide(kept)
    return kept

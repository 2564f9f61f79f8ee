"""The pick inserts lines next to others that the target does not have."""

from collections.abc import Iterator

from backport.apply.rules.interface import Answer, RegionCase
from backport.diff.edits import edits
from backport.diff.lines import Lines


def propose(case: RegionCase) -> Iterator[Answer[Lines]]:
    base, target, source = case.region
    changes = edits(base, source)
    if target or not base or any(edit.start < edit.end for edit in changes):
        return
    # Lines inserted deep in a block that the target lacks mean nothing without that block.
    if not all(_at_edge(base, edit.start) for edit in changes):
        return
    lines = [line for edit in changes for line in source[edit.new_start : edit.new_end]]
    # The blank lines around the insertion may be among the lines that the target does not have.
    at, file = case.region.target_at, case.files.target
    first, last = changes[0], changes[-1]
    if at and file[at - 1].strip() and lines[0].strip():
        lines[:0] = _if_blank(source[: first.new_start])
    if at < len(file) and file[at].strip() and lines[-1].strip():
        lines += _if_blank(source[last.new_end :])
    # Or they may only separate it from those lines, and are not needed.
    if last.start < len(base) and not b"".join(file[at : at + 1]).strip():
        while len(lines) > 1 and not lines[-1].strip():
            lines.pop()
    reason = "It was inserted without the lines beside it, which the target lacks."
    yield Answer(tuple(lines), reason)


def _if_blank(lines: Lines) -> Lines:
    return () if b"".join(lines).strip() else lines


def _at_edge(lines: Lines, position: int) -> bool:
    return not (b"".join(lines[:position]).strip() and b"".join(lines[position:]).strip())

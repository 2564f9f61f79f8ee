"""The pick inserts lines beside others that the target lacks."""

from collections.abc import Iterator

from backport.apply.rules.interface import Answer, LineRule, RegionCase, Rule
from backport.diff.edits import edits
from backport.diff.lines import Lines


def _propose(clash: RegionCase) -> Iterator[Answer[Lines]]:
    base, target, source = clash.region
    changes = edits(base, source)
    if target or not base or any(edit.start < edit.end for edit in changes):
        return
    # Lines inserted deep in a block that the target lacks mean nothing without that block.
    if not all(_at_edge(base, edit.start) for edit in changes):
        return
    lines = [line for edit in changes for line in source[edit.new_start : edit.new_end]]
    # The blank lines that set it off may be among those that the target lacks.
    at, file = clash.region.target_at, clash.files.target
    first, last = changes[0], changes[-1]
    if at and file[at - 1].strip() and lines[0].strip():
        lines[:0] = _if_blank(source[: first.new_start])
    if at < len(file) and file[at].strip() and lines[-1].strip():
        lines += _if_blank(source[last.new_end :])
    # Or they may set it off from those lines alone.
    if last.start < len(base) and not b"".join(file[at : at + 1]).strip():
        while len(lines) > 1 and not lines[-1].strip():
            lines.pop()
    yield Answer(
        tuple(lines), "It was inserted without the lines beside it, which the target lacks."
    )


def _if_blank(lines: Lines) -> Lines:
    return () if b"".join(lines).strip() else lines


def _at_edge(lines: Lines, position: int) -> bool:
    return not (b"".join(lines[:position]).strip() and b"".join(lines[position:]).strip())


RULE: LineRule = Rule("missing-context", "all", _propose)

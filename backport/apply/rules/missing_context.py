"""The pick inserts lines beside others that the target lacks."""

from collections.abc import Iterator

from backport.apply.edits import Lines, edits
from backport.apply.rules.interface import Answer, Clash, LineRule, Rule


def _propose(clash: Clash) -> Iterator[Answer[Lines]]:
    base, target, source = clash.region
    changes = edits(base, source)
    if target or not base or any(edit.start < edit.end for edit in changes):
        return
    # Lines inserted deep in a block that the target lacks mean nothing without that block.
    if all(_at_edge(base, edit.start) for edit in changes):
        inserted = tuple(line for edit in changes for line in source[edit.new_start : edit.new_end])
        yield Answer(
            inserted, "It was inserted without the lines beside it, which the target lacks."
        )


def _at_edge(lines: Lines, position: int) -> bool:
    return not (b"".join(lines[:position]).strip() and b"".join(lines[position:]).strip())


RULE: LineRule = Rule("missing-context", "all", _propose)

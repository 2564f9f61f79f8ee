"""Both sides changed a line, in different words."""

import re
from collections.abc import Iterator

from backport.apply.pieces import split
from backport.apply.rules.interface import Answer, LineRule, RegionCase, Rule
from backport.diff.edits import edits
from backport.diff.lines import Lines, likeness, split_lines
from backport.diff.markers import Region

# A version is one token: parts of two versions make no third.
_TOKEN = re.compile(rb"\w*\d(?:\.\w+)+|[\w\x80-\xff]+|\s+|[<>=!+*/&|-]+|.")
_MOST_BYTES = 20_000
_LEAST_LIKENESS = 0.4


def _propose(clash: RegionCase) -> Iterator[Answer[Lines]]:
    base, target, source = (b"".join(side) for side in clash.region)
    if not (base and target and source) or max(map(len, (base, target, source))) > _MOST_BYTES:
        return
    if min(likeness(base, target), likeness(base, source)) < _LEAST_LIKENESS:
        return
    old, ours, theirs = (tuple(_TOKEN.findall(text)) for text in (base, target, source))
    merged: list[bytes] = []
    for piece in split(Region(old, ours, theirs, 0, 0, 0), edits(old, ours), edits(old, theirs)):
        if piece.base not in (piece.target, piece.source) and piece.target != piece.source:
            return
        merged += piece.source if piece.target == piece.base else piece.target
    text = b"".join(merged)
    if text == target:
        yield Answer(clash.region.target, "The target's line already has this edit.", "present")
    elif text.endswith(b"\n"):
        yield Answer(
            split_lines(text), "Its edit was made within the target's version of the line."
        )


RULE: LineRule = Rule("within-line", "all", _propose, edits_lines=True)

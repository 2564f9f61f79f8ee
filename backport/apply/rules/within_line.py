"""Both sides changed a line, in different words."""

import re
from collections.abc import Iterator

from backport.apply.pieces import split_by_edits
from backport.apply.rules.interface import Answer, RegionCase
from backport.diff.edits import edits
from backport.diff.lines import Lines, similarity, split_lines
from backport.diff.markers import Region

# A version is one token: parts of two versions must not be mixed.
_TOKEN = re.compile(rb"\w*\d(?:\.\w+)+|[\w\x80-\xff]+|\s+|[<>=!+*/&|-]+|.")
_MOST_BYTES = 20_000
_LEAST_SIMILARITY = 0.4


def propose(case: RegionCase) -> Iterator[Answer[Lines]]:
    base, target, source = (b"".join(side) for side in case.region)
    if not (base and target and source) or max(map(len, (base, target, source))) > _MOST_BYTES:
        return
    if min(similarity(base, target), similarity(base, source)) < _LEAST_SIMILARITY:
        return
    old, ours, theirs = (tuple(_TOKEN.findall(text)) for text in (base, target, source))
    region = Region(old, ours, theirs, 0, 0, 0)
    merged: list[bytes] = []
    for piece in split_by_edits(region, edits(old, ours), edits(old, theirs)):
        if piece.base not in (piece.target, piece.source) and piece.target != piece.source:
            return
        merged += piece.source if piece.target == piece.base else piece.target
    text = b"".join(merged)
    if text == target:
        yield Answer(case.region.target, "The target's line already has this edit.", "present")
    elif text.endswith(b"\n"):
        reason = "Its edit was made within the target's version of the line."
        yield Answer(split_lines(text), reason)

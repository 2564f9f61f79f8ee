"""The ways in which rules can settle one region, most likely first."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress

from msgspec import Struct
from msgspec.structs import replace

from backport.apply import promise
from backport.apply.pieces import split_lines_apart
from backport.apply.rules import absent_lines, layout, missing_context, only_behind
from backport.apply.rules.interface import Decision, LineRule, RegionCase, span
from backport.apply.rules.order import PIECE_RULES, REGION_RULES
from backport.diff.lines import Lines, without_space
from backport.diff.markers import Region
from backport.model import Resolve

_MOST_CANDIDATES = 4
_TOUCH_UP_LINES = 30
_FOLLOWED_UP_LINES = 150
"""For a commit by the pick's own author, which the pick is likely to build on."""
_TRAILING_COMMENT = re.compile(rb"(?<=\S)\s+(#|//) .*")


class Proposal(Struct, frozen=True):
    lines: Lines
    decisions: tuple[Decision, ...] = ()


def candidates(clashes: Sequence[RegionCase], resolve: Resolve) -> list[list[Proposal]]:
    """For each region of one file."""
    ways = [_ways(clash, resolve) for clash in clashes]
    taken = [
        bool(whole) and (not pieces or _prefers_whole(clash, whole[0], pieces[0]))
        for clash, (whole, pieces) in zip(clashes, ways, strict=True)
    ]
    # A small commit that comes along in one place had better come along in the others.
    brought = {c for clash in compress(clashes, taken) for c in clash.history.lacked(clash.region)}
    ranked = []
    for clash, (whole, pieces), is_taken in zip(clashes, ways, taken, strict=True):
        follows = whole and brought and brought.issuperset(clash.history.lacked(clash.region))
        first = is_taken or (follows and _lacks_only_touch_ups(clash))
        distinct: dict[Lines, Proposal] = {}
        for candidate in whole + pieces if first else pieces + whole:
            distinct.setdefault(candidate.lines, candidate)
        ranked.append(list(distinct.values())[:_MOST_CANDIDATES])
    return ranked


def _ways(clash: RegionCase, resolve: Resolve) -> tuple[list[Proposal], list[Proposal]]:
    """The candidates that treat the region as a whole, and those that go piece by piece."""
    region = clash.region
    if region.target == region.source:
        # git settles this itself, unless it is asked to show the base.
        return [], [Proposal(region.target)]
    if resolve == "none":
        return [], []
    return list(_answers(REGION_RULES, clash, resolve)), list(_piecewise(clash, resolve))


def _prefers_whole(clash: RegionCase, whole: Proposal, piecewise: Proposal) -> bool:
    """Whether to take all of the source's side of a region in which the target is only behind.

    That brings unpicked lines along, so by default only the pick's own edits are made.
    """
    region = clash.region
    if (
        whole.decisions[0].rule == layout.RULE.name
        or _without_comments(region.base) == region.target
    ):
        return True
    rules = {decision.rule for decision in piecewise.decisions}
    if only_behind.RULE.name in rules:
        return True  # Some comes along anyway, and half of it would be a state that never existed.
    if rules <= {absent_lines.RULE.name, missing_context.RULE.name, None}:
        return False  # The pick stands without the lines that the target lacks.
    own = [piece.target for piece in split_lines_apart(region) if not piece.base]
    if {without_space(line) for lines in own for line in lines} - set(
        map(without_space, region.source)
    ):
        return False  # It would take lines away for which the pick gives nothing.
    return _lacks_only_touch_ups(clash)


def _without_comments(lines: Lines) -> Lines:
    return tuple(_TRAILING_COMMENT.sub(b"", line) for line in lines)


def _lacks_only_touch_ups(clash: RegionCase) -> bool:
    """A small commit comes along more or less whole. A slice of a large one is half a change."""
    lineage = clash.history.lineage
    lacked = clash.history.lacked(clash.region)

    def is_small(sha: str) -> bool:
        authors = {
            c.author.partition(b"<")[0] for c in (lineage.repo.commit(sha), lineage.pick.commit)
        }
        return lineage.size(sha) <= (_FOLLOWED_UP_LINES if len(authors) == 1 else _TOUCH_UP_LINES)

    return bool(lacked) and all(is_small(change.sha) for change in lacked)


def _piecewise(clash: RegionCase, resolve: Resolve) -> Iterator[Proposal]:
    """Each piece's first answer, then the same with one piece answered otherwise."""
    options = []
    for piece in split_lines_apart(clash.region):
        found = list(_settle(replace(clash, region=piece), resolve))
        if not found:
            return
        options.append(found)
    first = [found[0] for found in options]
    yield _joined(first)
    for index, found in enumerate(options):
        for other in found[1:]:
            yield _joined([*first[:index], other, *first[index + 1 :]])


def _settle(clash: RegionCase, resolve: Resolve) -> Iterator[Proposal]:
    piece = clash.region
    if piece.source == piece.base:
        yield Proposal(piece.target)
    elif piece.source == piece.target:
        same = Decision(None, "present", "The target already has it.", False, *_spans(piece))
        yield Proposal(piece.target, (same,))
    else:
        yield from _answers(PIECE_RULES, clash, resolve)


def _answers(
    rules: tuple[LineRule, ...], clash: RegionCase, resolve: Resolve
) -> Iterator[Proposal]:
    for rule in rules:
        holds = promise.keeps_words if rule.edits_lines else promise.keeps_lines
        for answer in rule.answers(clash, resolve):
            if holds(clash, answer.value):
                yield Proposal(answer.value, (rule.decision(answer, *_spans(clash.region)),))


def _spans(region: Region) -> tuple[range, range]:
    return span(region.base_at, region.base), span(region.source_at, region.source)


def _joined(parts: list[Proposal]) -> Proposal:
    return Proposal(
        tuple(line for part in parts for line in part.lines),
        tuple(decision for part in parts for decision in part.decisions),
    )

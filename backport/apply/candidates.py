"""The ways in which rules can settle one region, most likely first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from backport.apply import promise
from backport.apply.edits import Lines
from backport.apply.markers import Region
from backport.apply.pieces import split_lines_apart
from backport.apply.rules import PIECE_RULES, REGION_RULES
from backport.apply.rules.interface import Clash, Decision, LineRule, span
from backport.model import Resolve

_MOST_CANDIDATES = 4


@dataclass(frozen=True)
class Candidate:
    lines: Lines
    decisions: tuple[Decision, ...] = ()


def candidates(clash: Clash, resolve: Resolve) -> list[Candidate]:
    region = clash.region
    if region.target == region.source:
        # git settles this itself, unless it is asked to show the base.
        return [Candidate(region.target)]
    piecewise = list(_piecewise(clash, resolve))
    whole = list(_answers(REGION_RULES, clash, resolve))
    if whole and piecewise and _prefers_whole(clash, piecewise[0]):
        found = whole + piecewise
    else:
        found = piecewise + whole
    distinct: dict[Lines, Candidate] = {}
    for candidate in found:
        distinct.setdefault(candidate.lines, candidate)
    return list(distinct.values())[:_MOST_CANDIDATES]


def _prefers_whole(clash: Clash, piecewise: Candidate) -> bool:
    return False


def _piecewise(clash: Clash, resolve: Resolve) -> Iterator[Candidate]:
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


def _settle(clash: Clash, resolve: Resolve) -> Iterator[Candidate]:
    piece = clash.region
    if piece.source == piece.base:
        yield Candidate(piece.target)
    elif piece.source == piece.target:
        same = Decision(None, "present", "The target already has it.", False, *_spans(piece))
        yield Candidate(piece.target, (same,))
    else:
        yield from _answers(PIECE_RULES, clash, resolve)


def _answers(rules: tuple[LineRule, ...], clash: Clash, resolve: Resolve) -> Iterator[Candidate]:
    for rule in rules:
        holds = promise.keeps_words if rule.edits_lines else promise.keeps_lines
        for answer in rule.answers(clash, resolve):
            if holds(clash, answer.value):
                yield Candidate(answer.value, (rule.decision(answer, *_spans(clash.region)),))


def _spans(region: Region) -> tuple[range, range]:
    return span(region.base_at, region.base), span(region.source_at, region.source)


def _joined(parts: list[Candidate]) -> Candidate:
    return Candidate(
        tuple(line for part in parts for line in part.lines),
        tuple(decision for part in parts for decision in part.decisions),
    )

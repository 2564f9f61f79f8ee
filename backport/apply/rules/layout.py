"""The target is behind only in how these lines are spaced or wrapped."""

from collections.abc import Iterator

from backport.apply.rules.interface import Answer, LineRule, RegionCase, Rule
from backport.diff.edits import edits
from backport.diff.lines import Lines, tokens


def _propose(clash: RegionCase) -> Iterator[Answer[Lines]]:
    region = clash.region
    base, target = (
        [line for line in side if line.strip()] for side in (region.base, region.target)
    )
    if tokens(base) != tokens(target):
        return
    only_inserts = all(edit.start == edit.end for edit in edits(region.base, region.source))
    if (only_inserts and base != target) or _indents(base, target) != _indents(target, base):
        return
    if not clash.history.changed(region.target_at, region.target_at + len(region.target)):
        yield Answer(
            region.source, "The target differed only in layout, which is now the source's."
        )


def _indents(lines: list[bytes], others: list[bytes]) -> list[int]:
    """Of the first line and of those that both sides have, since indentation can carry meaning."""
    shared = {tuple(tokens([line])) for line in others}
    chosen = lines[:1] + [line for line in lines if tuple(tokens([line])) in shared]
    return [len(line) - len(line.lstrip()) for line in chosen]


RULE: LineRule = Rule("layout", "all", _propose)

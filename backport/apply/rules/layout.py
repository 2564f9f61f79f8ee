"""The target is behind only in how these lines are spaced or wrapped."""

from collections.abc import Iterator

from backport.apply.rules.interface import Answer, RegionCase
from backport.diff.edits import edits
from backport.diff.lines import Lines, span, tokens


def propose(case: RegionCase) -> Iterator[Answer[Lines]]:
    region = case.region
    base = [line for line in region.base if line.strip()]
    target = [line for line in region.target if line.strip()]
    if tokens(base) != tokens(target):
        return
    only_inserts = all(edit.start == edit.end for edit in edits(region.base, region.source))
    if (only_inserts and base != target) or _indents(base, target) != _indents(target, base):
        return
    if not case.history.changed(span(region.target_at, region.target)):
        reason = "The target differed only in layout, which is now the source's."
        yield Answer(region.source, reason)


def _indents(lines: list[bytes], others: list[bytes]) -> list[int]:
    """The indents of the first line and of the shared lines. Indentation can change the meaning."""
    shared = {tuple(tokens([line])) for line in others}
    chosen = lines[:1] + [line for line in lines if tuple(tokens([line])) in shared]
    return [len(line) - len(line.lstrip()) for line in chosen]

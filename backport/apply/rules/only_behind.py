"""The target has not touched these lines since the fork: it is only missing other commits."""

from collections import Counter
from collections.abc import Iterator

from backport.apply.rules.interface import Answer, RegionCase
from backport.diff.lines import Lines, quoted, span
from backport.phrases import count, short

_MOST_QUOTED = 3


def propose(case: RegionCase) -> Iterator[Answer[Lines]]:
    region = case.region
    if case.history.changed(span(region.target_at, region.target)):
        return
    base, target, source = (Counter(side) for side in region)
    reason = "The target is only behind here, so the source's lines were taken."
    changes = {"adds": (base & source) - target, "removes": target - base - source}
    if effects := [f"{verb} {text}" for verb, lines in changes.items() if (text := _quote(lines))]:
        ids = ", ".join(short(c.sha) for c in case.history.unpicked(region)[:_MOST_QUOTED])
        work = f"unpicked work of {ids}" if ids else "unpicked work"
        reason += f" This includes {work}: it {', and '.join(effects)}."
    yield Answer(region.source, reason)


def _quote(lines: Counter[bytes]) -> str:
    texts = [quoted(line) for line in lines.elements() if line.strip()]
    first, more = ", ".join(texts[:_MOST_QUOTED]), len(texts) - _MOST_QUOTED
    return f"{first} and {count(more, 'more line')}" if more > 0 else first

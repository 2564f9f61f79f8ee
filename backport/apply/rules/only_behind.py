"""The target has not touched these lines since the fork: it only lacks other commits."""

from collections import Counter
from collections.abc import Iterator

from backport.apply.rules.interface import Answer, LineRule, RegionCase, Rule
from backport.diff.lines import Lines

_MOST_QUOTED = 3
_LONGEST_QUOTE = 80


def _propose(clash: RegionCase) -> Iterator[Answer[Lines]]:
    region = clash.region
    if clash.history.changed(region.target_at, region.target_at + len(region.target)):
        return
    base, target, source = (Counter(side) for side in region)
    reason = "The target is only behind here, so the source's lines were taken."
    brought, gone = _quote((base & source) - target), _quote(target - base - source)
    if brought or gone:
        ids = ", ".join(change.sha[:9] for change in clash.history.lacked(region)[:_MOST_QUOTED])
        effects = [f"adds {brought}"] * bool(brought) + [f"removes {gone}"] * bool(gone)
        reason += (
            f" Unpicked work{f' of {ids}' * bool(ids)} comes along: it {', and '.join(effects)}."
        )
    yield Answer(region.source, reason)


def _quote(lines: Counter[bytes]) -> str:
    texts = [line.strip().decode(errors="replace") for line in lines.elements() if line.strip()]
    quoted = ", ".join(
        f'"{text[:_LONGEST_QUOTE]}{"..." * (len(text) > _LONGEST_QUOTE)}"'
        for text in texts[:_MOST_QUOTED]
    )
    more = len(texts) - _MOST_QUOTED
    return f"{quoted} and {more} more line{'s' * (more > 1)}" if more > 0 else quoted


RULE: LineRule = Rule("only-behind", "all", _propose)

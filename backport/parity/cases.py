"""Chooses the calls to replay, and spends the budget on their variations.

A function gets a larger share if its code changed or differs, and the literals of those lines are
tried first.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from backport.locks import digest
from backport.parity.journal import Journal
from backport.parity.probe.protocol import Call, EndEvent, Option, Origin, ReplayCase

VARIED_CALLS_PER_FUNCTION = 6
LARGEST_VARIED_CALL = 4 * 2**20
LARGEST_SEARCHED_CALL = 2**20
SLOWEST_SEARCHED_CALL = 0.25
_FOCUS = 3
"""How many times the budget a function gets if its code changed or differs."""
_RANKS_PER_REPEAT = 3
_SECONDS_PER_SEARCHED_CASE = 60


def recorded_cases(tests: Journal, origin: Origin, limit: float) -> list[ReplayCase]:
    calls = list({call.id: call for call in tests.calls}.values())
    varied = {call.id for call in _calls_to_vary(calls)}
    return [
        ReplayCase(
            id=f"{origin}-{call.id}",
            call=call,
            origin=origin,
            device=call.device,
            limit=limit,
            group=call.id,  # One call may crash the commit without the others doing so.
            is_varied=call.id in varied,
        )
        for call in calls
    ]


def smaller_cases(recorded: list[ReplayCase], expected: Journal) -> list[ReplayCase]:
    """List the smaller forms that the probe has made of slow calls."""
    return [
        replace(case, id=f"{case.origin}-{call.id}", call=call, group=call.id, is_varied=True)
        for case in recorded
        if (end := expected.ends.get(case.id)) and (call := end.smaller)
    ]


def _calls_to_vary(calls: list[Call]) -> Iterator[Call]:
    """Yield a few calls of each function: its first ones, and the smallest of the others."""
    by_function = defaultdict(list)
    for call in calls:
        if call.size <= LARGEST_VARIED_CALL:
            by_function[call.function].append(call)
    half = VARIED_CALLS_PER_FUNCTION // 2
    for own in by_function.values():
        yield from [*own[:half], *sorted(own[half:], key=lambda call: call.size)[:half]]


def is_internal(case: ReplayCase, wrapped: set[str]) -> bool:
    """Whether it calls a function of an extension that is compared through its wrapper too."""
    return case.call.kind == "extension" and f"{case.call.name}@{case.call.device}" in wrapped


def wrapped_kernels(recorded: list[ReplayCase], expected: Journal) -> set[str]:
    ends = (expected.ends.get(case.id) for case in recorded if case.call.kind != "extension")
    return {kernel for end in ends if end and end.has_values for kernel in end.kernels}


def can_be_searched(case: ReplayCase, end: EndEvent) -> bool:
    is_small = case.call.size <= LARGEST_SEARCHED_CALL and end.call_seconds <= SLOWEST_SEARCHED_CALL
    return case.is_varied and is_small and end.has_values


def variations_of(
    recorded: list[ReplayCase], expected: Journal, budget: int, in_focus: Callable[[Call], bool]
) -> list[ReplayCase]:
    """List every basic variation, then the `budget` most telling of the others."""
    wrapped = wrapped_kernels(recorded, expected)
    basic, scored = [], []
    repeats: Counter[tuple[str, str]] = Counter()
    for case in recorded:
        if not (end := expected.ends.get(case.id)):
            continue
        # A wrapper allocates and checks what its kernel takes on trust, so search through it.
        is_searched = can_be_searched(case, end) and not is_internal(case, wrapped)
        weight = _FOCUS if in_focus(case.call) else 1
        for place, option in enumerate(end.options):
            if option.rank < 0:
                basic.append((case, end, option))
            elif is_searched:
                key = (case.function, repr(option.steps))
                score = (1 + option.rank + _RANKS_PER_REPEAT * repeats[key]) / weight
                repeats[key] += 1
                # Among equals the functions take turns, so that the last ones get some too.
                scored.append(((score, place), (case, end, option)))
    scored.sort(key=lambda each: each[0])
    chosen = (_variation(*each) for each in (*basic, *(each for _, each in scored[:budget])))
    return list({case.id: case for case in chosen}.values())


def _variation(case: ReplayCase, end: EndEvent, option: Option) -> ReplayCase:
    name, *parameters = option.steps[0]
    varied = replace(
        case,
        id=f"{case.id}-{digest(option.steps)[:12]}",
        steps=option.steps,
        description=option.description,
        device=parameters[0] if name == "device" else case.device,
        group=f"{case.function} {name}",
        is_varied=False,
        suits_a_peer=option.suits_a_peer,
        grows=option.grows,
        is_plain=option.is_plain,
        is_extreme=option.is_extreme,
    )
    if option.rank < 0:
        return varied
    return replace(
        varied,
        is_searched=True,
        garbage=end.garbage,
        limit=min(case.limit, _SECONDS_PER_SEARCHED_CASE),
        cpu_limit=1.5 + 200 * end.call_seconds,
    )

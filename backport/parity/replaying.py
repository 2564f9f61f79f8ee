"""Gives the backport the calls that the source and the release branch accepted."""

from collections.abc import Sequence
from dataclasses import replace

from backport.build import Built
from backport.parity.journal import Journal
from backport.parity.observed import Replay
from backport.parity.probe.protocol import ReplayCase, ReplayOptions
from backport.parity.recording import MOST_STOPS_PER_FUNCTION, Recording
from backport.parity.sides import Sides
from backport.results import Gap

# A call that takes this many times as long as where it was recorded, and this long, has hung.
_SLOWDOWN, _LEAST_SECONDS, _LEAST_CPU_SECONDS = 20, 30, 5


def replay_on_backport(
    sides: Sides, built: Built, tests: Journal, source: Recording | None, release: Recording | None
) -> tuple[Replay, list[Gap]]:
    """Replay the source's calls, then their variations, then the release branch's calls.

    Each group gets a process of its own, since a variation may corrupt memory.
    """
    of_source = _cases_of(sides, source)
    cases = [case for case in of_source if not case.steps]
    replayed = _compare(sides, built, source, cases, ReplayOptions(full_exit=True))
    gaps = []
    is_known_to_die = any(each and each.search_error for each in (source, release))
    variations = [case for case in of_source if case.steps]
    for recording, group in ((source, variations), (release, _cases_of(sides, release))):
        group = _without_refused(group, cases, replayed)
        options = ReplayOptions(most_stops=MOST_STOPS_PER_FUNCTION, full_exit=recording is source)
        journal = _compare(sides, built, recording, group, options)
        cases, replayed = cases + group, replayed.with_results_of(journal)
        if journal.died and not (is_known_to_die or journal.foreign):
            text = f"After the variations had run on the backport, {journal.error}."
            gaps.append(Gap("unconfirmed-difference", text, "variations"))
    return Replay(source, release, tests, cases, replayed), gaps


def _compare(
    sides: Sides,
    built: Built,
    recording: Recording | None,
    cases: Sequence[ReplayCase],
    options: ReplayOptions,
) -> Journal:
    """A line counts as run only in a call of the source whose whole outcome can be compared."""
    counted, others = [], []
    for case in cases:
        assert recording
        if case.origin == "source" and recording.expected.ends[case.id].can_be_compared:
            counted.append(case)
        else:
            others.append(case)
    first = sides.replay(built.counting_in(sides.counts), "compare", counted, options)
    second = sides.replay(built, "compare", others, options)
    return first.with_results_of(second) if first.error else second.with_results_of(first)


def _without_refused(
    cases: Sequence[ReplayCase], earlier: Sequence[ReplayCase], replayed: Journal
) -> list[ReplayCase]:
    """Leave out the variations of each call that the backport refused, or that crashed it."""
    refused = {
        case.id
        for case in earlier
        if not (end := replayed.ends.get(case.id)) or end.outcome == "stopped" or end.refused
    }
    return [case for case in cases if case.recorded_id not in refused]


def _cases_of(sides: Sides, recording: Recording | None) -> list[ReplayCase]:
    if not recording:
        return []
    config, cases = sides.runner.config, []
    for case in recording.accepted:
        call, end = case.call, recording.expected.ends[case.id]
        reference = None if call.is_kernel else config.references.get(call.name)
        has_peer = bool(reference) or (case.device != "cpu" and call.kind != "extension")
        has_peer &= not sides.runner.interpreter.stand_in  # Its results are made up.
        for_backport = replace(
            case,
            limit=min(config.timeout, round(max(_LEAST_SECONDS, _SLOWDOWN * end.seconds))),
            cpu_limit=case.cpu_limit and _LEAST_CPU_SECONDS + _SLOWDOWN * end.cpu_seconds,
            group=case.group if case.steps else f"{case.function} {case.device}",
            reference=reference,
            has_peer=has_peer and case.suits_a_peer and case.origin == "source",
        )
        cases.append(for_backport)
    return cases

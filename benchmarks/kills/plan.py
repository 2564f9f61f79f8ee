"""Chooses the trials: first each moment that is known to matter, then random ones."""

import itertools
import random
from collections.abc import Iterator, Sequence

from benchmarks.kills.forge import FORGE_FAULTS
from benchmarks.kills.scenarios import Scenario
from benchmarks.kills.trial import IN_RESOLVER, KILLS, Fault, Trial


def at_boundaries(chosen: Sequence[Scenario], draw: random.Random) -> list[Trial]:
    """A kill at each boundary, in the first scenario that has it. Steps come before git's."""
    first = {name: each for each in reversed(chosen) for name in each.boundaries}
    found = [Trial(scenario, draw.choice(KILLS), name) for name, scenario in first.items()]
    draw.shuffle(found)
    return sorted(found, key=lambda trial: str(trial.moment).startswith("git "))


def cheap_trials(chosen: Sequence[Scenario], draw: random.Random) -> Iterator[Trial]:
    """The trials of scenarios that build nothing, without end."""
    fixed = at_boundaries(chosen, draw)
    for scenario in chosen:
        writes = range(1, scenario.writes + 1)
        fixed += [Trial(scenario, fault, write) for fault in FORGE_FAULTS for write in writes]
        if "--resolver" in scenario.args:
            faults: list[Fault] = [*KILLS, "kill resolver", "full disk"]
            fixed += [Trial(scenario, fault, IN_RESOLVER) for fault in faults]
    draw.shuffle(fixed)  # So that a short run has some of each kind.
    yield from fixed
    for number, scenario in enumerate(itertools.cycle(chosen)):
        faults = [draw.choice(KILLS), draw.choice(KILLS), "race", draw.choice(KILLS), "full disk"]
        by_time = draw.random() < 0.5
        moment = draw.uniform(0, scenario.seconds) if by_time else draw.choice(scenario.boundaries)
        fault = faults[number // len(chosen) % len(faults)]
        yield Trial(scenario, fault, moment, draw.randrange(1000))

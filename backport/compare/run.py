"""The stage itself: the differences that a pick depends on, and each touched device's result."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from backport.compare import differences
from backport.compare.causes import CauseSearch
from backport.compare.identical import compare_devices, with_acceptance
from backport.compare.native_inputs import NativeInputs
from backport.compare.sides import BothSides, Picked
from backport.compare.walk import MOST_PAIRS, TOP_LEVEL, Walk, walk
from backport.config import Config
from backport.errors import GitError
from backport.git import Repo
from backport.model import CommitId, DeviceComparison, Difference, TreeId
from backport.results import Gap

MOST_EXPLAINED = 20
"""The nearest differences, whose commits are looked for."""
MOST_LISTED = 100


class Comparison(Struct, frozen=True):
    differences: list[Difference] = []
    devices: list[DeviceComparison] = []
    gaps: list[Gap] = []


def compare(
    repo: Repo, picks: Sequence[Picked], base: CommitId, tree: TreeId, config: Config | None = None
) -> Comparison:
    """Compare `tree` with the newest pick. With `config`, also say which devices need no run."""
    if not picks:
        return Comparison()
    found: list[Difference] = []
    try:
        sides, result, found = _differences(repo, tuple(picks), base, tree)
        devices = compare_devices(sides, result.reached)
        if config:
            devices = with_acceptance(sides, devices, config)
    except GitError as error:
        return Comparison(found, [], [_gap(f"{error.cause} {error.next_step}".strip())])
    gaps = [] if result.is_complete else [_gap(f"It stopped at {MOST_PAIRS:,} definitions.")]
    return Comparison(found, devices, gaps)


def find_differences(
    repo: Repo, picks: Sequence[Picked], base: CommitId, tree: TreeId
) -> list[Difference]:
    return _differences(repo, tuple(picks), base, tree)[2] if picks else []


def _gap(cause: str) -> Gap:
    return Gap("comparison-incomplete", f"The comparison with the source could not finish. {cause}")


# The plan compares its last trial pick, which then is the backport.
@lru_cache(maxsize=4)
def _differences(
    repo: Repo, picks: tuple[Picked, ...], base: CommitId, tree: TreeId
) -> tuple[BothSides, Walk, list[Difference]]:
    sides = BothSides(repo, picks, base, tree)
    result = walk(sides.source, sides.backport, sides.seeds())
    history = CauseSearch(repo, sides.source_commit, base, {pick.commit for pick in picks})
    found = [
        differences.of_definition(repo, pair, history if index < MOST_EXPLAINED else None)
        for index, pair in enumerate(result.different[:MOST_LISTED])
    ]
    inputs = NativeInputs(sides, result.reached)
    user = next(filter(None, (each.definition.name for each in inputs.reached)), TOP_LEVEL)
    found += [differences.of_flags(repo, each, user, history) for each in inputs.flags()]
    found += [differences.of_whole_file(sides.differing[p], user, history) for p in inputs.unread()]
    return sides, result, found

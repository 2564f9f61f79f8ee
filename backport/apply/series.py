"""Applies picks in order, on trees."""

from collections.abc import Mapping, Sequence
from functools import partial

from backport.apply.attempt import Attempt
from backport.apply.explain import explain
from backport.apply.fates import hunk_fates, hunk_fates_by_hand
from backport.apply.lineage import Lineage
from backport.apply.values import Pick, Series, Step, Stop
from backport.git import Repo
from backport.git.diff import diff
from backport.git.merge import merge_trees
from backport.model import CommitId, Hunk, Outcome, Resolve, TreeId


def apply_series(
    repo: Repo,
    picks: Sequence[Pick],
    base: str,
    resolve: Resolve,
    resolved: Mapping[CommitId, TreeId] = {},
) -> Series:
    """Apply picks to the commit `base`, up to the first that needs a person.

    `resolved` maps a source commit to the tree that a person made of that pick.
    """
    series = Series([], None, repo.tree(base).id)
    picked = {pick.commit.sha for pick in picks}
    for pick in picks:
        parent, source = pick.parent_tree(repo), pick.commit.tree
        attempt = Attempt(
            pick,
            diff(repo, parent, source, renames=True),
            repo.tree(series.tree),
            merge_trees(repo, parent, series.tree, source),
            Lineage(repo, base, pick, picked),
            resolve,
        )
        if tree := resolved.get(pick.commit.sha):
            hunks, extra_changes = hunk_fates_by_hand(attempt, tree)
            series.extra_changes += extra_changes
        elif attempt.is_finished:
            tree, hunks = attempt.tree, hunk_fates(attempt)
            series.notes += attempt.notes
        else:
            unmerged, hunks = tuple(attempt.open), hunk_fates(attempt)
            series.stop = Stop(pick, attempt.tree, unmerged, hunks, partial(explain, attempt))
            break
        series.steps.append(Step(pick, tree, outcome_of(hunks, tree != series.tree), hunks))
        series.tree = tree
    return series


def outcome_of(hunks: list[Hunk], changed: bool) -> Outcome:
    fates = {hunk.fate for hunk in hunks}
    if not changed:
        return "dropped" if fates & {"dropped", "lost"} else "already-present"
    return "picked" if fates <= {"landed", "present"} else "adapted"

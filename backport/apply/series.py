"""Applies picks in order, on trees."""

from collections.abc import Mapping, Sequence

from backport.apply.values import Pick, Series, Step, Stop
from backport.git import Repo
from backport.git.diff import diff
from backport.git.merge import merge_trees
from backport.model import Conflict, ConflictedFile, Fate, Hunk, Resolve


def apply_series(
    repo: Repo,
    picks: Sequence[Pick],
    base: str,
    resolve: Resolve,
    resolved: Mapping[str, str] = {},
) -> Series:
    """Apply picks to the commit `base`, up to the first that needs a person."""
    series = Series([], None, repo.tree(base).id)
    for pick in picks:
        sha, parent = pick.commit.sha, pick.parent_tree(repo)
        merge = merge_trees(repo, parent, series.tree, pick.commit.tree)
        open_paths = {file.path for file in merge.unmerged}
        hunks = []
        for file in diff(repo, parent, pick.commit.tree, renames=True):
            fate: Fate = "present" if merge.tree == series.tree else "landed"
            reason = "The target already has it." if fate == "present" else None
            if file.path in open_paths:
                fate = "adapted" if sha in resolved else "conflict"
                reason = "Resolved by hand." if sha in resolved else "Both sides changed it."
            lines = [hunk.new_start for hunk in file.hunks] or [None]
            hunks += [Hunk(sha, file.path, fate, reason=reason, line=line) for line in lines]
        if not merge.clean and sha not in resolved:
            files = [ConflictedFile(path, "Both sides changed it.") for path in sorted(open_paths)]
            series.stop = Stop(pick, merge.tree, merge.unmerged, hunks, Conflict(sha, files))
            break
        tree = resolved.get(sha, merge.tree)
        if tree == series.tree:
            series.steps.append(Step(pick, tree, "already-present", hunks))
        else:
            series.steps.append(Step(pick, tree, "picked" if merge.clean else "adapted", hunks))
        series.tree = tree
    return series

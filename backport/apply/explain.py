"""Tells a person why a pick conflicts, and which commits on each side caused it."""

from collections.abc import Collection, Sequence

from backport.apply.attempt import Attempt
from backport.apply.kinds import describe_clash, real_path
from backport.apply.lineage import FileCommit, causes
from backport.diff.encoding import is_text
from backport.diff.markers import Region
from backport.git.merge import Unmerged
from backport.limits import LARGEST_PARSED
from backport.model import Conflict, ConflictedFile

_MOST_COMMITS = 5
_MOST_FILES_TRACED = 50


def explain(attempt: Attempt, still_open: Collection[Unmerged], branch: str) -> Conflict:
    """Explain the conflicts in `still_open`. `branch` is the name of the target."""
    lineage, sides = attempt.lineage, (attempt.target, attempt.source)
    by_path: dict[str, ConflictedFile] = {}
    for number, stages in enumerate(still_open):
        path, regions = real_path(stages.path, *sides), attempt.open[stages]
        ours, theirs = [], []
        if number < _MOST_FILES_TRACED:
            change = attempt.change_for(stages)
            ours = _causes(lineage.on_target(path), regions)
            theirs = _causes(lineage.unpicked(change.old_path if change else path), regions)
        if path != stages.path:
            clash = describe_clash(stages.path, *sides, branch)
            reason = f"It is {clash}. Both cannot have that name, so one is at {stages.path}."
            by_path[path] = ConflictedFile(path, reason, ours, theirs)
        else:
            reason = _reason(attempt, stages, regions)
            by_path.setdefault(path, ConflictedFile(path, reason, ours, theirs))
    files = list(by_path.values())
    reason = "It is new, and the target split its folder among others. Move it where it belongs."
    files += [ConflictedFile(path, reason) for path in attempt.misplaced]
    if not files:
        reason = "git cannot tell where the target's folder renames put this change."
        files = [ConflictedFile(change.path, reason) for change in attempt.changes]
    return Conflict(attempt.pick.commit.sha, files, _helpful_rules(attempt))


def _reason(attempt: Attempt, stages: Unmerged, regions: Sequence[Region]) -> str:
    base, target, source = stages.base, stages.target, stages.source
    if regions and base:
        places = ", ".join(str(region.target_at + 1) for region in regions[:_MOST_COMMITS])
        more = " and more" if len(regions) > _MOST_COMMITS else ""
        return f"The target differs where the pick changes it, near line {places}{more}."
    if target and source:
        entries = [entry for entry in (base, target, source) if entry]
        texts = [attempt.repo.blob(entry.id) for entry in entries if entry.is_file]
        what = "changed" if base else "added"
        if len(texts) < len(entries):
            return f"Both sides {what} this symlink or submodule."
        if not all(map(is_text, texts)):
            return f"Both sides {what} this binary or LFS file."
        if driver := attempt.merge.drivers.get(stages.path):
            return f"Both sides {what} it, and its merge driver, {driver}, left a conflict."
        if max(map(len, texts)) > LARGEST_PARSED:
            limit = LARGEST_PARSED // 2**20
            return f"Both sides {what} it, and rules read no file over {limit} MiB."
        if base:
            return "Both sides changed it, and its conflicts are too many or too unclear for rules."
        return "Both sides added it."
    if base and source:
        if stages.path in attempt.lineage.fork:
            return "The pick changes it, and the target deleted it."
        return "The pick changes it, and the target does not have it."
    if base and target:
        return "The pick deletes it, and the target's version differs."
    return "The two sides disagree on its name, its place or its type."


def _causes(changes: list[FileCommit], regions: Sequence[Region]) -> list[str]:
    return [str(c) for c in (causes(changes, regions) if regions else changes)[:_MOST_COMMITS]]


def _helpful_rules(attempt: Attempt) -> list[str]:
    """The other rules that `--resolve all` would use."""
    if attempt.resolve == "all":
        return []
    inputs = attempt.pick, attempt.changes, attempt.target, attempt.merge, attempt.lineage
    return sorted(_rules_used(Attempt(*inputs, "all")) - _rules_used(attempt))


def _rules_used(attempt: Attempt) -> set[str]:
    decisions = [decision for found in attempt.decisions.values() for decision in found]
    return {d.rule for d in (*decisions, *attempt.replayed.values()) if d.rule}

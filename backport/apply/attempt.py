"""One pick: git's merge, then the rules on whatever it left."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property, partial
from typing import TYPE_CHECKING

from backport.apply.lineage import Lineage
from backport.apply.rules.interface import Decision, FileCase
from backport.apply.values import Pick
from backport.diff.markers import Region
from backport.git import Entry, Tree
from backport.git.diff import FileDiff, changed_files
from backport.git.merge import Merge, Unmerged
from backport.limits import LARGEST_PARSED
from backport.model import Finding, Resolve

if TYPE_CHECKING:
    from backport.apply.text import Draft

# The start of a `from` import, or a line of names that may continue one.
_IMPORT_LINE = re.compile(rb"\s*from\s|\s+\w+(\s*,\s*\w+)*[\s,)]*(#|$)")


class Attempt:
    """What the rules of one tier make of a merge."""

    def __init__(
        self,
        pick: Pick,
        changes: list[FileDiff],
        target: Tree,
        merge: Merge,
        lineage: Lineage,
        resolve: Resolve,
    ) -> None:
        self.pick = pick
        self.changes = changes
        self.target = target
        self.merge = merge
        self.lineage = lineage
        self.resolve = resolve
        self.repo = target.repo
        self.parent = Tree(self.repo, pick.parent_tree(self.repo))
        self.decisions: dict[str, list[Decision]] = defaultdict(list)
        """By the path in the source commit."""
        self.replayed: dict[str, Decision] = {}
        """Files that rerere or a driver merged. Only their content tells each hunk's fate."""
        self.open: dict[Unmerged, tuple[Region, ...]] = {}
        """What is left to a person. A conflict of whole files has no regions."""
        self.misplaced: list[str] = []
        """New files whose folder the target split up, which git counts as a conflict."""
        self.notes: list[str] = []
        self._edits: dict[str, Entry | None] = {}
        for stages in merge.unmerged:
            self._settle(stages)
        self._place_new_files()
        self._note_drivers()
        self.tree = self.repo.edit_tree(merge.tree, self._edits) if self._edits else merge.tree
        if resolve != "none" and self.is_finished:
            self._mend_imports()

    @property
    def is_finished(self) -> bool:
        explained = self.merge.clean or bool(self._edits)
        return explained and not self.open and not self.misplaced

    def under(self, resolve: Resolve) -> Attempt:
        return Attempt(self.pick, self.changes, self.target, self.merge, self.lineage, resolve)

    def change_behind(self, stages: Unmerged) -> FileDiff | None:
        """The pick's change that a conflict is about. A rename may have given it another path."""
        same_path = (c for c in self.changes if stages.path in (c.path, c.old_path))
        same_blob = (
            c
            for c in self.changes
            if (c.new == stages.source and c.new) or (c.old == stages.base and c.old)
        )
        name = stages.path.rpartition("/")[2]
        by_name = sorted(same_blob, key=lambda c: c.path.rpartition("/")[2] != name)
        return next(same_path, by_name[0] if by_name else None)

    def _settle(self, stages: Unmerged) -> None:
        change = self.change_behind(stages)
        if change and (
            self._settle_text(stages, change) or self._settle_file(stages, change, True)
        ):
            return
        self.open[stages] = ()
        if change:
            conflict = Decision(None, "conflict", "git cannot merge this file.")
            self.decisions[change.path].append(conflict)

    def _settle_file(self, stages: Unmerged, change: FileDiff, conflicted: bool) -> bool:
        from backport.apply.rules.order import FILE_RULES

        case = FileCase(
            stages, change, self.changes, conflicted, self.parent, self.target, self.lineage
        )
        for rule in FILE_RULES:
            for answer in rule.answers(case, self.resolve):
                self._edits[stages.path] = answer.value
                self.decisions[change.path].append(rule.decision(answer))
                return True
        return False

    def _settle_text(self, stages: Unmerged, change: FileDiff) -> bool:
        """False if this is no conflict of lines that we can read."""
        from backport.apply import rerere
        from backport.apply.text import TextMerge
        from backport.diff.encoding import is_text

        path, label = stages.path, self.merge.label
        entries = (stages.base, stages.target, stages.source)
        entry = self.repo.tree(self.merge.tree).entry(path)
        if not (entry and stages.target and stages.source):
            return False
        modes_clash = not stages.base and stages.target.mode != stages.source.mode
        if modes_clash or not all(each.is_file for each in (entry, *entries) if each):
            return False
        merged = self.repo.blob(entry.id)
        blobs = [self.repo.blob(each.id) if each else b"" for each in entries]
        if label.encode() not in merged or not all(map(is_text, blobs)):
            return False
        if self.resolve != "none" and rerere.has_resolutions(self.repo):
            content = rerere.replay(self.repo, path, (self.as_configured, self.merge))
            if content is not None:
                self._edits[path] = Entry(entry.mode, self.repo.write_blob(content))
                reason = "A resolution that git rerere had recorded was replayed."
                self.replayed[change.path] = Decision("rerere", "adapted", reason)
                return True
        if max(map(len, blobs)) > LARGEST_PARSED:
            return False
        text = TextMerge(
            self.lineage, (path, change.old_path), blobs, label, partial(self._check, path)
        )
        draft = text.resolve(merged, self.resolve)
        if draft is None or (self.resolve == "none" and not self._git_agrees(draft, path)):
            return False
        short = self.pick.commit.sha[:9]
        content = text.content(draft, ("target", f"parent of {short}", short))
        self._edits[path] = Entry(entry.mode, self.repo.write_blob(content))
        self.decisions[change.path] += [*draft.decisions, *draft.open_decisions()]
        if draft.regions:
            self.open[stages] = draft.regions
        return True

    def _git_agrees(self, draft: Draft, path: str) -> bool:
        """Showing the base makes git leave a few conflicts that it would otherwise settle."""
        return bool(draft.regions) or all(f.path != path for f in self.as_configured.unmerged)

    @cached_property
    def as_configured(self) -> Merge:
        """The merge in the user's own conflict style."""
        from backport.git.merge import merge_trees

        style = self.repo.config("merge.conflictStyle") or "merge"
        return merge_trees(self.repo, self.parent.id, self.target.id, self.pick.commit.tree, style)

    def _check(self, path: str, content: bytes) -> list[Finding]:
        from backport.check import check_file

        return check_file(path, content, self._without_conflicts)

    @cached_property
    def _without_conflicts(self) -> Tree:
        ours = {stages.path: stages.target for stages in self.merge.unmerged}
        return Tree(self.repo, self.repo.edit_tree(self.merge.tree, ours))

    def _place_new_files(self) -> None:
        merged = Tree(self.repo, self.merge.tree)
        taken = {stages.path for stages in self.merge.unmerged}
        for change in self.changes:
            folder = change.path.rpartition("/")[0]
            if change.old or change.path in taken or change.path not in merged:
                continue
            if folder in self.target:
                continue
            stages = Unmerged(change.path, None, None, change.new)
            if not self._settle_file(stages, change, False) and not (self.merge.clean or taken):
                self.misplaced.append(change.path)
                reason = "The target split its folder among others."
                self.decisions[change.path].append(Decision(None, "conflict", reason))

    def _note_drivers(self) -> None:
        unmerged = {stages.path for stages in self.merge.unmerged}
        for change in self.changes if self.merge.drivers else ():
            paths = [change.path, change.old_path]
            if change.old and not any(path in self.target for path in paths):
                paths = [self._target_names.get(change.old_path, change.path)]
            for path in paths:
                ours, driver = self.target.entry(path), self.merge.drivers.get(path)
                if driver and ours and change.new and path not in unmerged:
                    ids = [entry.id for entry in (change.old, ours, change.new) if entry]
                    if len(set(ids)) == len(ids):
                        reason = f"The merge driver {driver} merged this file."
                        self.replayed[change.path] = Decision("merge-driver", "adapted", reason)

    @cached_property
    def _target_names(self) -> dict[str, str]:
        files = changed_files(self.repo, self.parent.id, self.target.id, renames=True)
        return {file.old_path: file.path for file in files}

    def _mend_imports(self) -> None:
        changes = [change for change in self.changes if _may_add_import(change)]
        if not changes:
            return
        from backport.apply.rules import moved_import

        tree, source = Tree(self.repo, self.tree), Tree(self.repo, self.pick.commit.tree)
        edits: dict[str, Entry | None] = {}
        for change in changes:
            entry = tree.entry(change.path)
            if not entry or not (mended := moved_import.mend(tree, self.target, source, change)):
                continue
            if self.resolve == "all":
                edits[change.path] = Entry(entry.mode, self.repo.write_blob(mended[0]))
                self.decisions[change.path] += mended[1]
            else:
                self.notes.append(
                    f"--resolve all would rewrite an import of {change.path} that does not "
                    f"resolve (rule {moved_import.NAME})."
                )
        if edits:
            self.tree = self.repo.edit_tree(self.tree, edits)


def _may_add_import(change: FileDiff) -> bool:
    lines = (line for hunk in change.hunks for line in hunk.added)
    return change.path.endswith(".py") and any(map(_IMPORT_LINE.match, lines))

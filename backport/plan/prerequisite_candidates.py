"""Guesses which unpicked commits would mend a conflict or a failed check. Trials confirm them."""

import posixpath
import re
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from backport.apply import Pick
from backport.check.build_rules import build_files, rule_pattern
from backport.diff.lines import non_blank
from backport.git import Repo, Tree
from backport.git.diff import FileDiff, diff
from backport.git.history import Logged, changes, log
from backport.model import UNBUILT, CommitId, Finding
from backport.plan.presence import Ports
from backport.plan.trials import FileConflict
from backport.source.file_types import CODE_SUFFIXES
from backport.source.files import stem
from backport.source.ops.paths import facts_of
from backport.source.search import files_with

MAX_HISTORY = 300
"""The newest commits that are read for one conflict or finding."""
_MAX_FILES = 30
_BRINGS_IN = re.compile(rb"^\s*(#\s*include|import|from \S+ import)\b", re.M)

History = list[tuple[Logged, list[FileDiff]]]


class Suspect(Struct, frozen=True):
    sha: CommitId
    reason: str


class Suspects:
    def __init__(self, repo: Repo, tips: Sequence[Pick], ports: Ports, notes: list[str]) -> None:
        """Only commits before `tips`, the picks that were asked for, can be needed."""
        self.repo = repo
        self.tips = tips
        self.ports = ports
        self.notes = notes
        self._histories: dict[tuple[object, ...], History] = {}

    def of_clash(self, clash: FileConflict, picked: set[str]) -> list[Suspect]:
        """The commits that made the conflicting lines differ from the target's, likeliest first."""
        if not clash.pick.parent:
            return []
        expected, actual = set(non_blank(clash.base_lines)), set(non_blank(clash.target_lines))
        found, weights = [], {}
        for commit, files in self._history([clash.pick.parent], [clash.path]):
            file = files[0]
            added, removed = set(non_blank(_added(file))), set(non_blank(_removed(file)))
            shared = (added - removed) & (expected - actual)
            shared |= (removed - added) & (actual - expected)
            weights[commit.sha] = len(shared)
            if not clash.file.target:
                reason = None if file.old else f"adds {clash.path}"
            elif not (clash.base_lines or clash.target_lines):
                reason = f"changes {clash.path}"
            elif shared:
                reason = f"changes lines of {clash.path}"
            elif expected == actual and (added | removed) & expected:
                reason = f"moves lines of {clash.path}"
            else:
                reason = None
            if reason and commit.sha not in picked:
                found.append((commit, f"{reason}, which {clash.pick.commit.sha[:9]} builds on"))
        return self._unported(sorted(found, key=lambda row: -weights[row[0].sha]))

    def of_finding(self, finding: Finding, tree: Tree, picked: set[str]) -> list[Suspect]:
        """The commits that bring the header, module, name or build rule that is lacking."""
        if finding.kind == UNBUILT:
            found = self._rule_providers(finding.path)
        else:
            found = self._file_providers(finding, tree) or self._name_providers(finding, tree)
        unpicked = [(commit, reason) for commit, reason in found if commit.sha not in picked]
        return self._unported(unpicked)

    def may_use_what_target_lacks(self) -> bool:
        """A quick guess: new code imports or includes, or uses a name new to the target's file."""
        target = self.repo.tree(self.ports.target)
        for pick in self.tips:
            for file in diff(self.repo, pick.parent_tree(self.repo), pick.commit.tree):
                if not file.path.endswith(CODE_SUFFIXES):
                    continue
                added = b"".join(_added(file))
                if _BRINGS_IN.search(added) or (file.new and not file.old):
                    return True
                if file.old and file.old.is_file and (ours := target.read(file.path)):
                    theirs = self.repo.blob(file.old.id)
                    names = set(re.findall(rb"\w+", added))
                    if any(name in theirs and name not in ours for name in names):
                        return True
        return False

    def _rule_providers(self, path: str) -> list[tuple[Logged, str]]:
        pattern = rule_pattern(path)
        return [
            (commit, f"makes {file.path} build {path}")
            for commit, files in reversed(self._history(self._tip_ids, build_files(path)))
            for file in files
            if any(map(pattern.search, _added(file)))
        ]

    def _file_providers(self, finding: Finding, tree: Tree) -> list[tuple[Logged, str]]:
        words = set(re.findall(r"[\w-]+", finding.subject))
        lacking = [
            path
            for path in self._dependencies(finding.path)
            if path not in tree and not words.isdisjoint(_module_names(path))
        ]
        verb = "imports" if finding.path.endswith(".py") else "includes"
        return [
            (commit, f"adds {file.path}, which {finding.path} {verb}")
            for commit, files in (self._history(self._tip_ids, lacking) if lacking else ())
            for file in files
            if not file.old
        ]

    def _name_providers(self, finding: Finding, tree: Tree) -> list[tuple[Logged, str]]:
        names = re.findall(r"[A-Za-z_]\w+", finding.subject)
        if not names:
            return []
        name = names[0] if finding.kind == "include" else names[-1]
        word = re.compile(rb"\b%s\b" % name.encode())
        defines = re.compile(
            rb"(?:def|class|struct|define|using|import)\b.*\b%s\b|^\s*%s\s*[:=]|^\w.*\b%s\s*\("
            rb"|[\"']%s\b" % ((name.encode(),) * 4)
        )
        source = self._source_tree(finding.path)
        holders = [
            path
            for path in files_with(source, [name], CODE_SUFFIXES)
            if not word.search(tree.read(path) or b"")
        ]
        near = self._dependencies(finding.path)
        holders.sort(key=lambda path: (path not in near, facts_of(path).kind == "test"))
        if len(holders) > _MAX_FILES:
            self.notes.append(
                f"The search for prerequisites read only {_MAX_FILES} of the files with `{name}`."
            )
        ranked = []
        paths = sorted({finding.path, *holders[:_MAX_FILES], *near})
        for commit, files in reversed(self._history(self._tip_ids, paths)):
            for file in files:
                added = [line for line in _added(file) if word.search(line)]
                removed = [line for line in _removed(file) if word.search(line)]
                if any(map(defines.search, added)):
                    reason = f"provides `{name}` in {file.path}, which {finding.path} needs"
                    ranked.append(((bool(removed), file.path not in near), commit, reason))
                elif removed and file.path == finding.path:
                    reason = f"changes how {file.path} uses `{name}`"
                    ranked.append(((finding.kind != "removed-symbol", False), commit, reason))
        return [(commit, reason) for _, commit, reason in sorted(ranked, key=lambda row: row[0])]

    def _dependencies(self, path: str) -> set[str]:
        from backport.source.graph import include_dependencies, python_dependencies

        find = python_dependencies if path.endswith(".py") else include_dependencies
        return find(self._source_tree(path), path)

    def _source_tree(self, path: str) -> Tree:
        return next((tree for tree in self._tip_trees if path in tree), self._tip_trees[0])

    @cached_property
    def _tip_trees(self) -> list[Tree]:
        return [self.repo.tree(pick.commit.tree) for pick in reversed(self.tips)]

    @cached_property
    def _tip_ids(self) -> list[str]:
        return [pick.commit.sha for pick in self.tips]

    def _history(self, tips: Sequence[str], paths: Sequence[str]) -> History:
        """Newest first."""
        key = (*tips, *paths)
        if key not in self._histories:
            limits = ("--no-merges", f"--max-count={MAX_HISTORY}", f"^{self.ports.target}")
            commits = log(self.repo, *limits, *tips, paths=paths)[::-1]
            if len(commits) == MAX_HISTORY:
                self.notes.append(
                    f"The search for prerequisites read only the last {MAX_HISTORY} commits "
                    f"that change {paths[0]}."
                )
            patches = changes(self.repo, [commit.sha for commit in commits], paths)
            pairs = zip(commits, patches, strict=True)
            self._histories[key] = [(commit, files) for commit, (_, files) in pairs if files]
        return self._histories[key]

    def _unported(self, found: list[tuple[Logged, str]]) -> list[Suspect]:
        states = self.ports.judge([commit for commit, _ in found])
        reasons: dict[CommitId, str] = {}
        for commit, reason in found:
            if states[commit.sha].state != "present":
                reasons.setdefault(commit.sha, reason)
        return [Suspect(sha, reason) for sha, reason in reasons.items()]


def _module_names(path: str) -> set[str]:
    return {stem(path), *([posixpath.basename(posixpath.dirname(path))] * path.endswith(".py"))}


def _added(file: FileDiff) -> list[bytes]:
    return [line for hunk in file.hunks for line in hunk.added]


def _removed(file: FileDiff) -> list[bytes]:
    return [line for hunk in file.hunks for line in hunk.removed]

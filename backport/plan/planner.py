"""The plan for one target, confirmed by a trial pick."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from backport.apply import Pick, Series
from backport.config import Config
from backport.errors import GitError
from backport.git import Repo
from backport.git.history import logged
from backport.model import Finding, RelatedCommit
from backport.plan.order import HistoryOrder
from backport.plan.selection import Selection, pick_of, select
from backport.plan.trials import Trials, is_trouble

if TYPE_CHECKING:
    from backport.plan.presence import Ports

MAX_ROUNDS = 4
"""An added fix may have prerequisites and fixes of its own, and so may they."""


class Plan(Struct, frozen=True):
    picks: list[Pick]
    series: Series
    """With `findings`, the last trial of exactly these picks."""
    findings: list[Finding]
    prerequisites: list[RelatedCommit]
    fixes: list[RelatedCommit]
    notes: list[str]


def make_plan(repo: Repo, selection: Selection, source: str, base: str, config: Config) -> Plan:
    chosen = select(repo, selection, source, base, config)
    planner = _Planner(repo, chosen.picks, source, base, config)
    planner.notes += chosen.notes
    planner.leave_out_ported(chosen.implied)
    for _ in range(MAX_ROUNDS):
        planner.find_prerequisites(add=selection.with_prerequisites)
        if not planner.find_fixes(add=selection.with_fixes):
            break
    else:
        planner.notes.append(f"Fixes of fixes were followed for only {MAX_ROUNDS} rounds.")
    return planner.plan()


class _Planner:
    """Each search is imported when it is needed, since most picks need none."""

    def __init__(
        self, repo: Repo, picks: list[Pick], source: str, base: str, config: Config
    ) -> None:
        self.repo = repo
        self.picks = picks
        self.source = source
        self.trials = Trials(repo, base, config.resolve)
        self.order = HistoryOrder(repo, [*(pick.commit.sha for pick in picks), source], base)
        self.prerequisites: list[RelatedCommit] = []
        self.fixes: list[RelatedCommit] = []
        self.notes: list[str] = []

    @cached_property
    def ports(self) -> "Ports":
        from backport.plan.presence import Ports

        return Ports(self.repo, self.source, self.trials.base)

    def plan(self) -> Plan:
        series, findings = self._trial()
        prerequisites = sorted(self.prerequisites, key=lambda commit: commit.docs_only)
        notes = list(dict.fromkeys(self.notes))
        return Plan(self.picks, series, findings, prerequisites, self.fixes, notes)

    def _trial(self) -> tuple[Series, list[Finding]]:
        series = self.trials.series(self.picks)
        return series, [] if series.stop else self.trials.findings(self.picks, series.tree)

    def leave_out_ported(self, implied: set[str]) -> None:
        """A commit that was ported, and whose lines changed since, conflicts with its own port."""
        while (stop := self.trials.series(self.picks).stop) and stop.pick.commit.sha in implied:
            commit = stop.pick.commit
            found = self.ports.judge([logged(commit)])[commit.sha]
            if len(commit.parents) > 1 or found.state != "present":
                return
            self.notes.append(f"{commit.sha[:9]} is left out as ported: {found.evidence}.")
            self.picks = [pick for pick in self.picks if pick != stop.pick]

    def find_prerequisites(self, add: bool) -> None:
        series, findings = self._trial()
        self.prerequisites = [commit for commit in self.prerequisites if commit.picked]
        if not series.stop and not any(map(is_trouble, findings)):
            return
        from backport.plan.prerequisites import PrerequisiteSearch

        search = PrerequisiteSearch(self.trials, self.picks, self.ports, self.order)
        found = self._unless_git_fails("prerequisites", lambda: search.run(eager=add))
        self.notes += search.notes
        self.prerequisites += found
        if add:
            self._add(found)

    def find_fixes(self, add: bool) -> bool:
        """Whether any were added to the picks."""
        if all(pick.commit.sha == self.source for pick in self.picks):
            return False
        found = self._unless_git_fails("later fixes", self._lacking_fixes)
        self.fixes = [fix for fix in self.fixes if fix.picked] + found
        if add:
            self._add(found)
        return add and bool(found)

    def _unless_git_fails(
        self, what: str, search: Callable[[], list[RelatedCommit]]
    ) -> list[RelatedCommit]:
        """A partial clone may lack the files of other commits. The pick itself can still go on."""
        try:
            return search()
        except GitError as error:
            self.notes.append(f"The search for {what} could not be made: {error.cause}")
            return []

    def _lacking_fixes(self) -> list[RelatedCommit]:
        from backport.plan.fixes import later_fixes

        found = later_fixes(self.repo, self.picks, self.source, self.notes)
        by_id = {fix.sha: fix for fix in found if self._is_lacking(fix)}
        return [by_id[sha] for sha in self.order.sort(list(by_id))]

    def _is_lacking(self, fix: RelatedCommit) -> bool:
        from backport.plan.presence import NOWHERE

        # The target may have had the revert, and the pick brings the lines back all the same.
        if fix.reverts and self.trials.series(self.picks).tree != self.ports.content.tip.id:
            return True
        if self.repo.is_ancestor(fix.sha, self.ports.target):
            return False
        found = self.ports.judge([logged(self.repo.commit(fix.sha))])[fix.sha]
        return found.state != "present" and found != NOWHERE

    def _add(self, commits: list[RelatedCommit]) -> None:
        for commit in commits:
            commit.picked = True
        more = [pick_of(self.repo, commit.sha) for commit in commits]
        self.picks = self.order.merge(self.picks, more)

"""One target of one `pick`, and the candidate that it makes."""

from collections.abc import Callable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from backport.apply import Series
from backport.config import Config
from backport.model import CommitId, PickedCommit, TreeId
from backport.pipeline.messages import commit_series
from backport.pipeline.paused import PausedPick
from backport.pipeline.record import Record
from backport.pipeline.request import PickRequest, Testing
from backport.pipeline.workspace import Workspace
from backport.plan.planner import Plan
from backport.plan.trials import Trials
from backport.results import Candidate
from backport.runs import unique


class PickJob(Struct, frozen=True):
    workspace: Workspace
    request: PickRequest
    config: Config
    target: Candidate
    """Says only where the backport goes and where it comes from."""
    trials: Trials
    make_plan: Callable[[], Plan]
    resumed: PausedPick | None = None
    resolved: Mapping[CommitId, TreeId] = {}
    """For each source commit that a person resolved, the tree that they made."""

    @property
    def testing(self) -> Testing | None:
        request = self.request
        return Testing(self.config, all_tests=request.all_tests) if request.build else None

    def apply(self, plan: Plan) -> Series:
        return self.trials.series(plan.picks, dict(self.resolved))

    def commit(self, plan: Plan, series: Series) -> Candidate:
        """Commit the applied picks, unless one of them conflicts."""
        base, request = self.trials.base, self.request
        if series.stop:
            return self.describe(plan, series, base)
        picks = [(pick.commit.sha, pick.mainline) for pick in plan.picks]
        record = Record(
            base=base, picks=picks, resolve=self.config.resolve, by_hand=bool(self.resolved)
        )
        head, made = commit_series(
            self.workspace.repo,
            series,
            base,
            squash=request.squash,
            signoff=self.config.signoff,
            record=None if request.dry_run else record,
        )
        return self.describe(plan, series, base, head, made)

    def describe(
        self,
        plan: Plan,
        series: Series,
        base: CommitId,
        head: CommitId | None = None,
        made: Mapping[CommitId, CommitId] = {},
    ) -> Candidate:
        """Make the candidate of an applied series. `made` has each source's new commit."""
        outcomes = {step.pick.commit.sha: step.outcome for step in series.steps}
        hunks = [hunk for step in series.steps for hunk in step.hunks]
        if stop := series.stop:
            outcomes[stop.pick.commit.sha] = "conflict"
            hunks += stop.hunks
        commits = [
            PickedCommit(
                source=(sha := pick.commit.sha),
                outcome=outcomes.get(sha, "pending"),
                subject=pick.commit.subject,
                commit=made.get(sha),
                mainline=pick.mainline,
            )
            for pick in plan.picks
        ]
        return replace(
            self.planned(plan),
            base=base,
            head=head,
            tree=series.tree if head else None,
            commits=commits,
            hunks=hunks,
            extra_changes=series.extra_changes,
            conflict=replace(stop.conflict, options=self.request.flags_to_repeat) if stop else None,
            notes=unique([*self.target.notes, *plan.notes, *series.notes]),
        )

    def planned(self, plan: Plan) -> Candidate:
        return replace(
            self.target,
            stages=["plan", "apply"],
            prerequisites=plan.prerequisites,
            fixes=plan.fixes,
            gaps=plan.gaps,
            notes=self.target.notes + plan.notes,
        )

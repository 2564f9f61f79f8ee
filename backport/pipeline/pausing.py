"""Pauses a pick at a conflict, and ends the pause when the backport is done."""

from pathlib import Path

from msgspec.structs import replace

from backport.apply import Series, apply_series
from backport.model import CommitId
from backport.pipeline.job import PickJob
from backport.pipeline.paused import Pause, PausedPick, how_to_abort
from backport.plan.planner import Plan
from backport.report import folder
from backport.report.view import to_report
from backport.results import Candidate, Results
from backport.verdict import decide


def pause_job(job: PickJob, plan: Plan, series: Series, candidate: Candidate) -> Results:
    """Put the conflict into a worktree, unless a person has already worked in one."""
    name = str(candidate.head_branch)
    pause = Pause.of(job.workspace, name)
    if not job.resumed and (earlier := pause.load_if_edited()):
        candidate = _earlier_conflict(job, pause, earlier) or candidate
        note = f"This pick was paused already, and your work is kept. {how_to_abort(name)}"
        candidate = replace(candidate, notes=[*candidate.notes, note])
    else:
        pause.check_out(_paused_pick(job, plan, series, name), series)
    assert candidate.conflict
    conflict = replace(candidate.conflict, worktree=str(pause.worktree.path))
    return Results.of(replace(candidate, conflict=conflict, head_branch=name))


def remember_resolution(job: PickJob, state: PausedPick, head: CommitId) -> None:
    """Store what `--continue` made, so that the same pick may replace it later."""
    heads = [*(earlier for earlier in state.heads if earlier != head), head]
    state = replace(state, resolved=dict(job.resolved), heads=heads)
    pause = Pause.of(job.workspace, state.head_branch)
    pause.keep_objects(state)
    pause.save(state)


def end_pause(job: PickJob, results: Results, name: str) -> Results:
    """Remove the pause of this branch, if there is one and nothing failed."""
    pause, report_dir = Pause.of(job.workspace, name), job.request.report_dir
    if results.error or not pause.file.exists():
        return results
    if decide(results).status == "failed":
        notes = [f"Still paused in {pause.worktree.path}. Fix the error there, and continue again."]
    else:
        if job.resumed and report_dir:
            # Once the pause is gone, `--continue` cannot be run again to write the report.
            folder.write(job.workspace.repo, to_report([results]), Path(report_dir))
        notes = pause.finish(str(results.head))
    return replace(results, notes=results.notes + notes)


def _earlier_conflict(job: PickJob, pause: Pause, state: PausedPick) -> Candidate | None:
    """Keep a person's work, and return the conflict that they have reached."""
    repo, plan = job.workspace.repo, state.plan(job.workspace.repo)
    resolved = {sha: tree for sha, tree in state.resolved.items() if sha != state.stopped_at}
    series = apply_series(repo, plan.picks, state.base, state.resolve, resolved)
    state = replace(state, request=job.request)  # So that a --no-push given now applies later.
    pause.save(state)
    if not series.stop:
        return None
    if not pause.is_checked_out(state):
        pause.check_out(state, series)
    return job.describe(plan, series, state.base)


def _paused_pick(job: PickJob, plan: Plan, series: Series, name: str) -> PausedPick:
    assert series.stop
    checkout = job.workspace.checkout
    return PausedPick(
        head_branch=name,
        checkout=str(checkout) if checkout else None,
        request=job.request,
        branch=job.target.branch,
        base=job.trials.base,
        source_branch=job.target.source_branch,
        picks=[(pick.commit.sha, pick.parent) for pick in plan.picks],
        prerequisites=plan.prerequisites,
        fixes=plan.fixes,
        gaps=plan.gaps,
        resolve=job.config.resolve,
        resolved=dict(job.resolved),
        stopped_at=series.stop.pick.commit.sha,
        stop_tree=series.stop.tree,
        unmerged=[file.path for file in series.stop.unmerged],
        heads=job.resumed.heads if job.resumed else [],
    )

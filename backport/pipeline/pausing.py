"""Pauses a pick at a conflict, and ends the pause when the backport is done."""

from pathlib import Path

from msgspec.structs import replace

from backport.apply import Series, apply_series
from backport.model import CommitId
from backport.pipeline import paused
from backport.pipeline.job import Job
from backport.plan.planner import Plan
from backport.report import folder
from backport.report.view import to_report
from backport.results import Candidate, Results
from backport.verdict import decide


def pause_job(job: Job, plan: Plan, series: Series, candidate: Candidate) -> Results:
    """Lay out the conflict in a worktree, unless a person has already worked in one."""
    workspace, name = job.workspace, str(candidate.head_branch)
    if earlier := None if job.resumed else paused.with_work(workspace, name):
        candidate = _rejoin(job, earlier) or candidate
        note = "This pick was paused already, and your work is kept."
        candidate = replace(
            candidate, notes=[*candidate.notes, f"{note} {paused.how_to_drop(name)}"]
        )
    else:
        paused.pause(workspace, _paused_pick(job, plan, series, name), series)
    assert candidate.conflict
    conflict = replace(candidate.conflict, worktree=str(paused.worktree_of(workspace, name).path))
    return Results.of(replace(candidate, conflict=conflict, head_branch=name))


def remember_resolution(job: Job, state: paused.PausedPick, head: CommitId) -> None:
    """Store what `--continue` made, so that the same pick may replace it later."""
    heads = [*(earlier for earlier in state.heads if earlier != head), head]
    state = replace(state, resolved=dict(job.resolved), heads=heads)
    paused.keep_objects(job.workspace, state)
    paused.save(job.workspace, state)


def end_pause(job: Job, results: Results, name: str) -> Results:
    """Remove the pause of this branch, if there is one and nothing failed."""
    workspace, report_dir = job.workspace, job.request.report_dir
    if results.error or not paused.state_file(workspace, name).exists():
        return results
    if decide(results).status == "failed":
        where = paused.worktree_of(workspace, name).path
        notes = [f"Still paused in {where}. Fix the error there, and continue again."]
    else:
        if job.resumed and report_dir:
            # Once the pause is gone, `--continue` cannot be run again to write the report.
            folder.write(workspace.repo, to_report([results]), Path(report_dir))
        notes = paused.release(workspace, name, str(results.head))
    return replace(results, notes=results.notes + notes)


def _rejoin(job: Job, state: paused.PausedPick) -> Candidate | None:
    """Keep a person's work, and return the conflict that they have come to."""
    workspace, plan = job.workspace, state.plan(job.workspace.repo)
    settled = {sha: tree for sha, tree in state.resolved.items() if sha != state.stopped_at}
    series = apply_series(workspace.repo, plan.picks, state.base, state.resolve, settled)
    state = replace(state, request=job.request)  # So that a --no-push given now holds later.
    paused.save(workspace, state)
    if not series.stop:
        return None
    if not paused.is_laid_out(workspace, state):
        paused.pause(workspace, state, series)
    return job.describe(plan, series, state.base)


def _paused_pick(job: Job, plan: Plan, series: Series, name: str) -> paused.PausedPick:
    assert series.stop
    checkout = job.workspace.checkout
    return paused.PausedPick(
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

"""The flow of one backport, for `pick` and `pick --continue`."""

from backport.pipeline.evaluate import evaluate
from backport.pipeline.job import PickJob
from backport.results import Results
from backport.verdict import decide


def run_backport(job: PickJob) -> Results:
    """Plan, apply, evaluate, decide and publish."""
    workspace, request = job.workspace, job.request
    plan = job.make_plan()
    series = job.apply(plan)
    candidate = job.commit(plan, series)
    if request.dry_run:
        return evaluate(workspace, candidate, dry_run=True)

    # Imported here, so that a dry run does not wait for them to load.
    from backport.pipeline import pausing
    from backport.pipeline.branch import BackportBranch
    from backport.pipeline.publish import publish_backport

    with BackportBranch.locked(job, candidate) as branch:
        candidate = branch.keep_earlier_work(job, plan, candidate)
        if candidate.conflict:
            return pausing.pause_job(job, plan, series, candidate)
        if job.resumed and candidate.head and branch.is_ours(candidate.head):
            pausing.remember_resolution(job, job.resumed, candidate.head)
        candidate = branch.move_local(candidate, required=not request.push)
        results = evaluate(workspace, candidate, job.testing)
        if decide(results).publishable and request.push:
            results = publish_backport(workspace, results, job.config.pr, branch.replaceable_tip)
        return pausing.end_pause(job, results, branch.name)

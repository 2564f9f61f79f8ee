"""Takes an applied series the rest of the way: commits, proof, branch and pull request."""

from dataclasses import dataclass, field

from backport.apply import Pick, Series
from backport.config import Config
from backport.model import Finding, PickedCommit, Target
from backport.pipeline import paused
from backport.pipeline.messages import commit_series
from backport.pipeline.request import PickRequest
from backport.pipeline.workspace import Workspace
from backport.report.verdict import decide


@dataclass
class Job:
    """One target of one `pick`."""

    workspace: Workspace
    request: PickRequest
    config: Config
    target: Target
    base: str
    picks: list[Pick]
    resumed: paused.PausedPick | None = None
    resolved: dict[str, str] = field(default_factory=dict)
    """For each source commit that a person resolved, the tree that they made."""


def carry(job: Job, series: Series, findings: list[Finding]) -> None:
    """Fill in `job.target`."""
    target = job.target
    _describe(job, series, findings)
    if not series.stop and series.tree == job.workspace.repo.tree(job.base).id:
        target.head, target.tree = job.base, series.tree
        decide(target)
    elif job.request.dry_run:
        if not series.stop:
            _commit(job, series)
        decide(target)
    else:
        from backport.forge.naming import branch_name

        name = job.resumed.head_branch if job.resumed else branch_name(target, job.config.pr)
        target.head_branch = name
        with job.workspace.lock(name):
            _deliver(job, series, name)


def _describe(job: Job, series: Series, findings: list[Finding]) -> None:
    target = job.target
    outcomes = {step.pick.commit.sha: step.outcome for step in series.steps}
    target.hunks = [hunk for step in series.steps for hunk in step.hunks]
    target.stages = ["plan", "apply"]
    if series.stop:
        outcomes[series.stop.pick.commit.sha] = "conflict"
        target.hunks += series.stop.hunks
        target.conflict = series.stop.conflict
    else:
        target.findings = findings
        target.stages.append("check")
    target.commits = [
        PickedCommit(commit.sha, outcomes.get(commit.sha, "pending"), commit.subject)
        for commit in (pick.commit for pick in job.picks)
    ]
    for commit, pick in zip(target.commits, job.picks, strict=True):
        if pick.parent and len(pick.commit.parents) > 1:
            commit.mainline = pick.commit.parents.index(pick.parent) + 1
    target.extra_changes = series.extra_changes
    target.notes += series.notes


def _commit(job: Job, series: Series, existing: list[str] | None = None) -> None:
    """Make the commits, or take `existing` ones that are the same but for their dates."""
    repo, target = job.workspace.repo, job.target
    head, carried = commit_series(
        repo,
        series,
        job.base,
        squash=job.request.squash,
        signoff=job.config.signoff,
        trial=job.request.dry_run,
    )
    made = list(dict.fromkeys(carried.values()))
    if existing and [_content(job, sha) for sha in existing] == [_content(job, s) for s in made]:
        head = existing[-1]
        carried = {source: existing[made.index(sha)] for source, sha in carried.items()}
    target.head, target.tree = head, series.tree
    for commit in target.commits:
        commit.commit = carried.get(commit.source)


def _content(job: Job, sha: str) -> tuple[object, ...]:
    commit = job.workspace.repo.commit(sha)
    return commit.tree, commit.message, commit.author, commit.signed


def _deliver(job: Job, series: Series, name: str) -> None:
    from backport.pipeline.existing import ExistingBranch

    workspace, target = job.workspace, job.target
    ours = job.resumed.head if job.resumed else None
    existing = ExistingBranch(workspace, name, job.base, job.picks, job.config, ours)
    if existing.by_hand:
        existing.adopt(target)
    elif series.stop:
        paused.pause(workspace, _paused_pick(job, series, name), series, replace=bool(job.resumed))
        assert target.conflict
        target.conflict.worktree = str(paused.worktree_of(workspace, name).path)
        decide(target)
        return
    else:
        _commit(job, series, existing.commits_on(job.base))
    assert target.head
    if job.resumed:
        job.resumed.head = target.head
        paused.save(workspace, job.resumed)
    existing.move_local_branch(target)
    decide(target)
    if job.request.build and target.status != "failed":
        from backport.pipeline.prove import prove

        target.status = "failed"  # Stands if an error stops the proof.
        prove(workspace, target, job.picks, job.config, all_tests=job.request.all_tests)
        decide(target)
    if target.status == "failed":
        if job.resumed:
            where = paused.worktree_of(workspace, name).path
            target.notes.append(f"Still paused in {where}. Mend it there, and continue again.")
        return
    if job.request.push:
        from backport.pipeline.publish import publish_target

        publish_target(workspace, target, job.config.pr, existing.replaceable)
    target.notes += paused.release(workspace, name, resumed=bool(job.resumed))


def _paused_pick(job: Job, series: Series, name: str) -> paused.PausedPick:
    assert series.stop
    checkout = job.workspace.checkout
    return paused.PausedPick(
        head_branch=name,
        checkout=str(checkout) if checkout else None,
        request=job.request,
        branch=job.target.branch,
        base=job.base,
        source_branch=job.target.source_branch,
        picks=[(pick.commit.sha, pick.parent) for pick in job.picks],
        prerequisites=job.target.prerequisites,
        fixes=job.target.fixes,
        resolve=job.config.resolve,
        resolved=job.resolved,
        stopped_at=series.stop.pick.commit.sha,
        stop_tree=series.stop.tree,
        unmerged=[file.path for file in series.stop.unmerged],
    )

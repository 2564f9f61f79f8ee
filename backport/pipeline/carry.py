"""Takes an applied series the rest of the way: commits, proof, branch and pull request."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from backport.apply import Pick, Series, apply_series
from backport.config import Config
from backport.errors import GitError
from backport.model import Finding, PickedCommit, Report, Target
from backport.pipeline import paused
from backport.pipeline.messages import commit_series
from backport.pipeline.request import PickRequest
from backport.pipeline.workspace import Workspace
from backport.report.verdict import decide
from backport.report.wording import some

if TYPE_CHECKING:
    from backport.pipeline.existing import ExistingBranch


class Job(Struct):
    """One target of one `pick`."""

    workspace: Workspace
    request: PickRequest
    config: Config
    target: Target
    base: str
    picks: list[Pick]
    resumed: paused.PausedPick | None = None
    resolved: dict[str, str] = {}
    """For each source commit that a person resolved, the tree that they made."""


def carry(job: Job, series: Series, findings: list[Finding]) -> None:
    """Fill in `job.target`."""
    workspace, target = job.workspace, job.target
    _describe(job, series, findings)
    changes_nothing = not series.stop and series.tree == workspace.repo.tree(job.base).id
    if changes_nothing:
        target.head, target.tree = job.base, series.tree
    if job.request.dry_run:
        if not series.stop and not changes_nothing:
            _commit(job, series)
        _decide(job, series)
        return
    from backport.forge.naming import branch_name

    name = job.resumed.head_branch if job.resumed else branch_name(target, job.config.pr)
    with workspace.lock(name):
        if changes_nothing:
            _decide(job, series)
            _remember(job, job.base)
            _release(job, name, job.base)
        else:
            target.head_branch = name
            _deliver(job, series, name)


def findings_of(job: Job, series: Series, base: str) -> list[Finding]:
    from backport.check import check

    if series.stop:
        return []
    before, after, source = map(
        job.workspace.repo.tree, (base, series.tree, job.picks[-1].commit.tree)
    )
    return check(before, after, [source])


def _decide(job: Job, series: Series) -> None:
    if paths := [extra.path for extra in series.extra_changes]:
        job.target.concerns.append(f"No source commit made some changes to {some(paths)}.")
    decide(job.target)


def _describe(job: Job, series: Series, findings: list[Finding]) -> None:
    target = job.target
    outcomes = {step.pick.commit.sha: step.outcome for step in series.steps}
    target.hunks = [hunk for step in series.steps for hunk in step.hunks]
    target.stages, target.conflict = ["plan", "apply"], None
    if series.stop:
        outcomes[series.stop.pick.commit.sha] = "conflict"
        target.hunks += series.stop.hunks
        target.conflict = series.stop.conflict
        target.conflict.options = job.request.options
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
    target.notes = list(dict.fromkeys([*target.notes, *series.notes]))


def _commit(job: Job, series: Series, existing: "ExistingBranch | None" = None) -> None:
    """Make the commits, or take existing ones that are the same but for their dates."""
    head, carried = commit_series(
        job.workspace.repo,
        series,
        job.base,
        squash=job.request.squash,
        signoff=job.config.signoff,
        trial=job.request.dry_run,
    )
    made = list(dict.fromkeys(carried.values()))
    if existing and (earlier := existing.like(made)):
        head = earlier[-1]
        carried = {source: earlier[made.index(sha)] for source, sha in carried.items()}
    _set_head(job.target, head, series, carried)


def _set_head(target: Target, head: str, series: Series, carried: dict[str, str]) -> None:
    target.head, target.tree = head, series.tree
    for commit in target.commits:
        commit.commit = carried.get(commit.source)


def _remember(job: Job, head: str) -> None:
    """Note what `--continue` made, so that neither it nor a rerun takes it for a stranger's."""
    if state := job.resumed:
        state.resolved = job.resolved
        state.heads = [*(earlier for earlier in state.heads if earlier != head), head]
        paused.keep(job.workspace, state)
        paused.save(job.workspace, state)


def _adopt(job: Job, existing: "ExistingBranch") -> None:
    target = job.target
    assert existing.by_hand
    if replayed := existing.replay():
        target.base, series, carried = replayed
        _describe(job, series, findings_of(job, series, target.base))
        _set_head(target, existing.by_hand, series, carried)
        _decide(job, series)
    else:
        existing.adopt(target)
        decide(target)
    # Those that were not added were sought for a trial that is not this backport.
    target.prerequisites = [commit for commit in target.prerequisites if commit.picked]
    target.notes.append(
        f"{target.head_branch} holds work that this pick would not make, so it is taken as it is. "
        "To pick afresh, delete that branch here and on the remote."
    )


def _deliver(job: Job, series: Series, name: str) -> None:
    from backport.pipeline.existing import ExistingBranch

    workspace, target = job.workspace, job.target
    ours = job.resumed.heads if job.resumed else ()
    added = {commit.sha for commit in (*target.prerequisites, *target.fixes) if commit.picked}
    asked_for = {pick.commit.sha for pick in job.picks} - added
    existing = ExistingBranch(workspace, name, job.base, job.picks, job.config, ours, asked_for)
    if existing.by_hand:
        _adopt(job, existing)
    elif series.stop:
        _pause(job, series, name)
        return
    else:
        _commit(job, series, existing)
        assert target.head
        _remember(job, target.head)
        _decide(job, series)
    assert target.head
    verdict, target.status = target.status, "failed"  # Stands if an error stops what follows.
    try:
        existing.move_local_branch(target.head)
    except GitError as error:
        if not job.request.push:
            raise
        target.notes.append(error.cause)
    if job.request.build and verdict != "failed":
        from backport.pipeline.prove import prove

        prove(workspace, target, job.picks, job.config, all_tests=job.request.all_tests)
    decide(target)
    if target.status == "failed":
        if paused.state_file(workspace, name).exists():
            where = paused.worktree_of(workspace, name).path
            target.notes.append(f"Still paused in {where}. Mend it there, and continue again.")
        return
    if job.request.push:
        from backport.pipeline.publish import publish_target

        publish_target(workspace, target, job.config.pr, existing.replaceable)
    _release(job, name, target.head)


def _release(job: Job, name: str, head: str) -> None:
    if job.resumed and job.request.report_dir:
        from backport.report import folder

        # Once the pause is gone, `--continue` cannot be run again to write the report.
        folder.write(job.workspace.repo, Report(targets=[job.target]), Path(job.request.report_dir))
    job.target.notes += paused.release(job.workspace, name, head)


def _pause(job: Job, series: Series, name: str) -> None:
    workspace, target = job.workspace, job.target
    earlier = None if job.resumed else paused.with_work(workspace, name)
    if earlier:
        _rejoin(job, earlier)
    else:
        paused.pause(workspace, _paused_pick(job, series, name), series)
    assert target.conflict
    target.conflict.worktree = str(paused.worktree_of(workspace, name).path)
    decide(target)


def _rejoin(job: Job, state: paused.PausedPick) -> None:
    """A rerun keeps a person's work, and reports the conflict that they have come to."""
    workspace, target = job.workspace, job.target
    picks = state.load_picks(workspace.repo)
    settled = {sha: tree for sha, tree in state.resolved.items() if sha != state.stopped_at}
    series = apply_series(workspace.repo, picks, state.base, state.resolve, settled)
    if series.stop:
        job.picks, target.base = picks, state.base
        _describe(job, series, [])
    state.request = job.request  # So that a --no-push given now holds at --continue.
    paused.save(workspace, state)
    if series.stop and not paused.is_laid_out(workspace, state):
        paused.pause(workspace, state, series)
    abort = shlex.join(["backport", "pick", "--abort", f"--branch={state.head_branch}"])
    target.notes.append(f"This pick was paused already, and your work is kept. To drop it: {abort}")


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
        heads=job.resumed.heads if job.resumed else [],
    )

"""Build and parity for one target, from the cache when nothing has changed."""

import re
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from backport import cache
from backport.apply import Pick
from backport.build import Builder, Interpreter, find_interpreter, sealed
from backport.config import Config
from backport.locks import digest
from backport.model import Build, Evidence, Target
from backport.parity.commits import Commits
from backport.parity.recording import own_version
from backport.parity.runner import Runner
from backport.parity.scope import Scope
from backport.parity.session import Proof, Session
from backport.pipeline.workspace import Workspace


def prove(
    workspace: Workspace,
    target: Target,
    picks: Sequence[Pick],
    config: Config,
    *,
    devices: Sequence[str] = (),
    all_tests: bool = False,
    fresh: bool = False,
    interpreter: Interpreter | None = None,
) -> None:
    """Add the evidence to `target`. Without `devices`, all that are present are run.

    A caller that proves many backports can save finding the `interpreter` for each.
    """
    repo = workspace.repo
    commits = _commits(workspace, target, picks)
    scope = Scope(repo, [(commits.base, commits.head)], commits.head, config, all_tests)
    target.coverage_floor = config.parity.coverage_floor
    if not (scope.code or scope.tests):
        target.stages += ["build", "parity"]
        target.notes.append("Nothing was built or run: the pick changes no code and no test.")
        return
    limit = cache.size_limit()
    if not interpreter:
        interpreter = find_interpreter(config.python, workspace.checkout, config.build.env)
    present = [device for device in interpreter.devices if device in (devices or [device])]
    source_scope = None
    if commits.source:
        source_scope = Scope(repo, commits.changes, commits.source, config, all_tests)
    corners = (commits.base, commits.head, commits.source_parent, commits.source)
    key = digest(
        own_version(),
        [corner and repo.tree(corner).id for corner in corners],
        commits.changes,
        (config.build, config.parity, config.layout, present, all_tests),
        interpreter.fingerprint,
    )
    with cache.entry("evidence", key, "the same evidence", workspace.progress) as folder:
        file, logs = folder / "proof.json", folder / "logs"
        proof = None if fresh else sealed.read(file, Proof, logs)
        cached = proof is not None
        if proof:
            _bring_up_to_date(proof.builds, commits)
        else:
            cache.empty(folder)
            logs.mkdir()
            builder = Builder(repo, interpreter, config.build, workspace.progress, logs)
            runner = Runner(
                interpreter, config.parity, present, workspace.checkout, logs, workspace.progress
            )
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                sides = (commits, scope, source_scope)
                proof = Session(builder, runner, config, *sides, Path(scratch), fresh).run()
            if proof.repeatable:
                sealed.write(file, proof, logs)
            cache.trim(limit)
    by_flag = config.python != workspace.config.for_branch(target.branch).python
    _add(target, proof, commits, ["--python", interpreter.path] if by_flag else [])
    target.logs = [
        str(log) for log in sorted(logs.glob("*.log")) if not log.name.startswith("build")
    ]
    for build in target.builds:
        build.devices = present if build.result == "failed" else []
    if proof.tested:
        target.evidence.append(Evidence(scope.tree.id, present, interpreter.summary, cached))
    for device in set(devices) - set(present):
        target.notes.append(
            f"--on {device} was asked for, but {interpreter.path} sees no {device}."
        )
        for row in target.ops:
            row.required |= row.device == device


def _commits(workspace: Workspace, target: Target, picks: Sequence[Pick]) -> Commits:
    assert target.base and target.head
    repo = workspace.repo
    present = {commit.source for commit in target.commits if commit.outcome == "already-present"}
    carried = [pick for pick in picks if pick.commit.sha not in present] or list(picks)
    newest, oldest = (carried[-1], carried[0]) if carried else (None, None)
    for pick in carried:  # Commits that were named out of order.
        if newest and repo.is_ancestor(newest.commit.sha, pick.commit.sha):
            newest = pick
        if oldest and repo.is_ancestor(pick.commit.sha, oldest.commit.sha):
            oldest = pick
    return Commits(
        # Commit ids in a branch's place share one worktree, so that its objects are reused.
        branch="(commits)" if re.fullmatch(r"[0-9a-f]{7,}", target.branch) else target.branch,
        base=target.base,
        head=target.head,
        source_parent=oldest.parent if oldest else None,
        source=newest.commit.sha if newest else None,
        changes=[(pick.parent_tree(repo), pick.commit.sha) for pick in carried],
    )


def _add(target: Target, proof: Proof, commits: Commits, here: list[str]) -> None:
    """`here` are the flags that a command needs on this machine only."""
    target.stages += ["build", "parity"] if proof.tested else ["build"]
    target.builds = proof.builds
    target.ops, target.tests, target.coverage = proof.ops, proof.tests, proof.coverage
    target.concerns += proof.concerns
    target.notes += proof.notes
    sources = [sha[:12] for _, sha in commits.changes]
    verify = ["backport", "verify", f"{commits.base[:12]}..{commits.head[:12]}", *sources]
    verify += ["-b", target.branch] if commits.branch == target.branch else []
    for row in target.ops:
        if row.result == "failed":
            row.command = shlex.join([*verify, "--on", row.device, "--fresh", *here])
        elif row.required and row.result != "passed" and row.device != "cpu":
            row.command = shlex.join([*verify, "--on", row.device])


def _bring_up_to_date(builds: list[Build], commits: Commits) -> None:
    """Cached evidence took no time now, and may come from another commit with the same tree."""
    for build in builds:
        build.seconds = 0
        if build.side == "backport":
            build.commit = commits.head

"""The three steps of a CI run. They can be on different machines, and share only folders.

Only `verify` runs the project's code, and only `publish` writes to the forge.
"""

import hashlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from backport.ci import outcomes
from backport.ci.event import Nothing, Task, read_event, task_for
from backport.errors import BackportError, UsageError
from backport.forge.hosted import HostedForge, run_url
from backport.git.remote import Remote
from backport.pipeline.audit import audit
from backport.pipeline.outcome import EXPECTED_ERRORS, stopped_by
from backport.pipeline.pick import pick_each
from backport.pipeline.publish import PublishRequest, publish_reports
from backport.pipeline.request import PickRequest, VerifyRequest
from backport.pipeline.verify import verify
from backport.pipeline.workspace import Workspace
from backport.report import folder
from backport.report.schema import Report
from backport.report.view import to_report, to_results
from backport.results import Gap, Results
from backport.verdict import decide

PICKED = "picked"
PUBLISHED = "published"
_VERIFIED = "verified-"


class JobPlan(Struct):
    """What `pick` tells `publish`. It is a job output, which no other job can change."""

    kind: Literal["backport", "check", "reply"]
    number: int
    digest: str = ""
    """The hash of the picked report, since a job that runs project code can replace an artifact."""
    verify: bool = False
    reply: str = ""
    version: Literal[1] = 1

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    @staticmethod
    def decode(text: str) -> "JobPlan":
        try:
            return msgspec.json.decode(text, type=JobPlan)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise UsageError(
                f"--plan is not a plan: {error}.", "Pass on the `plan` output of the pick step."
            ) from None


class Steps(Struct, frozen=True):
    workspace: Workspace
    forge: HostedForge
    reports: Path

    def pick(self) -> tuple[JobPlan, Report] | Nothing:
        task = task_for(read_event(), self.forge, self.workspace.config)
        if isinstance(task, Nothing):
            return task
        if task.kind == "reply":
            return JobPlan("reply", task.pull.number, reply=task.reply), Report(targets=[])
        # A runner that is used again still has the folders of its last job.
        for old in self._verified_folders():
            shutil.rmtree(old)
        results = self._backport(task) if task.branches else [self._audit(task)]
        report = to_report(results)
        folder.write(self.workspace.repo, report, self.reports / PICKED)
        needs_verify = task.may_run and any(decide(each).publishable for each in results)
        return JobPlan(task.kind, task.pull.number, self._digest(), needs_verify), report

    def _backport(self, task: Task) -> list[Results]:
        workspace, pull = self.workspace, task.pull
        known = Remote(workspace.repo, str(workspace.remote)).branches
        source = pull.base.ref if pull.base.ref in known else None
        request = PickRequest(pr=pull.number, source=source, build=False, push=False)
        backports = []
        for name in task.branches:
            try:
                if name not in known:  # `pick` would take a tag or a commit too.
                    raise UsageError(f"There is no branch {name!r}.", "Check the spelling.")
                [results] = pick_each(workspace, replace(request, branches=(name,)))
            except EXPECTED_ERRORS as error:
                results = stopped_by(error, Results(branch=name, source_pr=pull.number))
            if results.conflict:  # The paused worktree goes away with this machine.
                results = replace(results, conflict=replace(results.conflict, worktree=None))
            backports.append(results)
        return backports

    def _audit(self, task: Task) -> Results:
        workspace, pull = self.workspace, task.pull
        try:
            base = workspace.branch(pull.base.ref).tip
            Remote(workspace.repo, str(workspace.remote)).fetch(f"refs/pull/{pull.number}/head")
            results = audit(workspace, f"{base}..{pull.head.sha}")
        except EXPECTED_ERRORS as error:
            return stopped_by(error, Results(branch=pull.base.ref))
        text = (
            "It comes from a fork, so it was not built. After reading it, someone with "
            f"write access can comment `/backport-verify {pull.head.sha}`."
        )
        gaps = results.gaps if task.may_run else [*results.gaps, Gap("fork-not-approved", text)]
        return replace(results, branch=pull.base.ref, head_branch=pull.head.ref, gaps=gaps)

    def verify(self, device: str | None, python: str | None) -> Report:
        request = VerifyRequest(
            picked=str(self.reports / PICKED),
            devices=(device,) if device else (),
            python=python or self._runners_python(),
            report_dir=str(self.reports / f"{_VERIFIED}{device or ''}"),
        )
        return verify(self.workspace, request)

    def _runners_python(self) -> str | None:
        """Return the runner's python3 if no other is chosen. Our own interpreter has no torch."""
        config = self.workspace.config
        chosen = config.python or any("python" in table for table in config.branch.values())
        if chosen or os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
            return None
        return shutil.which("python3")

    def publish(self, plan: JobPlan, devices: Sequence[str]) -> Report:
        if plan.kind == "reply":
            self.forge.set_comment(plan.number, "reply", lambda _: plan.reply)
            return Report(targets=[])
        if self._digest() != plan.digest:
            raise UsageError(
                f"{self.reports / PICKED} is not what the pick step wrote.",
                "Run the whole workflow again.",
            )
        picked = list(map(to_results, folder.load(self.reports / PICKED).targets))
        try:
            results = self._publish_reports(plan, picked, devices if plan.verify else ())
        except BackportError as error:
            if plan.kind == "check":
                raise
            results = [
                stopped_by(error, each, before_verdict=False) if decide(each).publishable else each
                for each in picked
            ]
        report = to_report(results)
        folder.write(self.workspace.repo, report, self.reports / PUBLISHED)
        if plan.kind == "backport":
            self.forge.set_comment(
                plan.number,
                outcomes.TOPIC,
                lambda old: outcomes.update_comment(old, report.targets, run_url()),
            )
        return report

    def _publish_reports(
        self, plan: JobPlan, picked: list[Results], expected: Sequence[str]
    ) -> list[Results]:
        pull = None
        if plan.kind == "check":
            if not picked[0].head:
                return picked
            pull = self.forge.describe(self.forge.pull(plan.number))
        finished = self._verified_folders() if plan.verify else []
        devices = {path: path.name.removeprefix(_VERIFIED) or None for path in finished}
        folders = [self.reports / PICKED, *devices]
        request = PublishRequest(folders, expected, devices=devices, pull=pull)
        return publish_reports(self.workspace, request)

    def _verified_folders(self) -> list[Path]:
        return sorted(path.parent for path in self.reports.glob(f"{_VERIFIED}*/{folder.REPORT}"))

    def _digest(self) -> str:
        path = self.reports / PICKED / folder.REPORT
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else "none"

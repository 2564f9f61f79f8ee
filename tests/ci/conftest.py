import itertools
import json
import os
from types import SimpleNamespace
from unittest import mock

import pytest
from click.testing import CliRunner

from backport.cli import main
from tests.ci.actions_runner import job_environment, read_outputs, shallow_checkout
from tests.forge.fixtures import fix, github, tested, verified, waits
from tests.forge.github_server import WRITE
from tests.forge.github_state import ROBOT

__all__ = ["fix", "github", "tested", "waits"]


@pytest.fixture
def ci(github, project, tmp_path, monkeypatch):
    """Runs the steps of `backport ci` in this process, each in a shallow clone of its own."""
    numbers = itertools.count()
    reports = tmp_path / "reports"

    def step(event, *args, scopes=WRITE, name=""):
        folder = tmp_path / f"job{next(numbers)}"
        env = job_environment(github, folder, event, github.token(ROBOT, scopes), name)
        shallow_checkout(github, folder / "workspace")
        monkeypatch.chdir(folder / "workspace")
        with mock.patch.dict(os.environ, env):
            done = CliRunner().invoke(
                main, ["ci", *args, f"--reports={reports}"], catch_exceptions=False
            )
        outputs = read_outputs(folder / "output")
        summary = (folder / "summary").read_text()
        return SimpleNamespace(
            code=done.exit_code, log=done.output, outputs=outputs, summary=summary
        )

    def run(event, meanwhile=lambda: None, name="", scopes=WRITE):
        """Pick, let a cpu job pass, and publish. Gives the last step that ran."""
        github.sync_pull_refs()
        picked = step(event, "pick", scopes={}, name=name)
        assert picked.code == 0, picked.log
        if "plan" not in picked.outputs:
            return picked
        if picked.outputs["verify"] == "true":
            verified(project, reports / "picked", reports / "verified-cpu", "cpu")
        meanwhile()
        return step(event, "publish", "--on=cpu", f"--plan={picked.outputs['plan']}", scopes=scopes)

    def find(name, event=None):
        """The tasks that the find step gives, by their names."""
        found = step(event or {}, "find", scopes={}, name=name)
        assert found.code == 0, found.log
        rows = json.loads(found.outputs.get("tasks", "[]"))
        return {row["name"]: json.loads(row["task"]) for row in rows}

    run.reports, run.step, run.find = reports, step, find
    return run

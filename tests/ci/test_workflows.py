"""The workflows that `backport init` writes: linted, and run step by step."""

import json
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from backport.ci.origin import Origin, from_pip_record
from backport.config import load_config
from tests.ci.actions_runner import Run
from tests.ci.events import about, comment, merged
from tests.forge import tools

WORKFLOWS = [".github/workflows/backport.yml", ".github/workflows/backport-check.yml"]
ACTION = Path(__file__).parents[2] / "action.yml"
OP = """\
import torch


@torch.library.custom_op("kernels::scale", mutates_args=())
def scale(x: torch.Tensor) -> torch.Tensor:
    return x * {factor}
"""
TEST = """\
import os

import torch

from kernels.ops.scale import scale


def test_scale():
    assert not [value for value in os.environ.values() if "ghs_secret" in value]
    assert scale(torch.ones(3)).sum() > 0
"""


@pytest.mark.parametrize(
    "flags", [[], ["--action", f"acme/backport@{'1' * 40}", "--runner", "npu=self-hosted,linux"]]
)
@pytest.mark.parametrize("linter", [["actionlint"], ["zizmor", "--offline", str(ACTION)]], ids=min)
def test_the_linters_find_nothing(project, flags, linter):
    program = tools.program(linter[0])
    assert project.backport("init", *flags).code == 0
    command = [program, *linter[1:], *WORKFLOWS]
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_init_describes_the_project_and_keeps_what_people_wrote(project):
    kernels = {"lib/ops/nms.py": "def nms(): ...\n", "lib/ops/csrc/cuda/nms_cuda.cu": "\n"}
    project.commit("Ops", kernels | {"setup.py": "os.getenv('WITH_OPS')\n", "requirements.txt": ""})
    project.backport("init", "--package", "git+https://example.invalid/b.git@1")
    config, workflow = project.root / ".backport.toml", project.root / WORKFLOWS[0]
    assert load_config(project.root).branches == ["2.x"] and "WITH_OPS" in config.read_text()
    for expected in ("# - {device: cuda", "--requirement=requirements.txt", "example.invalid"):
        assert expected in workflow.read_text()
    for job, scopes in yaml.safe_load(workflow.read_text())["jobs"].items():
        assert ("write" in scopes["permissions"].values()) == (job == "publish")

    config.write_text(re.sub(r"(?m)^# ([\w-]+ = )", r"\1", config.read_text()))
    workflow.write_text("mine")
    assert "--force" in project.backport("init").out and workflow.read_text() == "mine"
    project.backport("init", "--force")
    assert workflow.read_text() != "mine" and load_config(project.root).pr.auto_merge == "rebase"


def test_init_writes_no_credentials_and_hides_no_config(project):
    run = project.backport("init", "--package", "git+https://me:secret@example.invalid/b")
    assert run.code == 2 and not (project.root / ".github").exists()
    project.write({"pyproject.toml": '[tool.backport]\nresolve = "all"\n'})
    project.backport("init")
    assert load_config(project.root).resolve == "all"


@pytest.mark.parametrize(
    ("url", "commit", "origin"),
    [
        ("https://github.com/acme/backport.git", "abc", Origin(action="acme/backport@abc")),
        ("ssh://git@h.example/a/b", "abc", Origin(package="git+ssh://git@h.example/a/b@abc")),
        ("https://h.example/b.whl", None, Origin(package="https://h.example/b.whl")),
        ("https://me:secret@h.example/b.whl", None, Origin()),
        ("file:///home/me/backport", None, Origin()),
    ],
)
def test_init_learns_where_pip_got_us(url, commit, origin):
    record = json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": commit}})
    assert from_pip_record(record) == origin


@pytest.mark.slow
def test_a_label_becomes_a_pull_request_across_machines(project, github, tmp_path):
    package = {"kernels/__init__.py": "", "kernels/ops/__init__.py": ""}
    project.fork(
        package | {"kernels/ops/scale.py": OP.format(factor=2), "tests/test_scale.py": TEST}
    )
    project.backport("init", "--runner", "npu=ascend")
    project.commit("Add the workflows")
    sha = project.commit("Fix", {"kernels/ops/scale.py": OP.format(factor=3)})
    event = about(github, merged(github, sha, "backport 2.x"), "closed")

    run = Run(github, tmp_path / "run", "backport.yml", "pull_request_target", event, lost=["npu"])
    assert list(run.jobs) == ["pick", "verify-cpu", "publish"]
    assert not [job.log for job in run.jobs.values() if job.failed]
    [pull], [said] = github.open_pulls(), github.comments
    assert pull.draft and "Nothing was run on npu" in pull.body and "/pull/2" in said.body
    assert "x * 3" in project.git("show", f"{pull.head}:kernels/ops/scale.py", cwd=project.remote)
    outputs = run.jobs["publish"].steps["publish"]["outputs"]
    assert (outputs["mergeable"], outputs["codes"]) == ("false", '["device-not-run"]')
    junit = ElementTree.parse(run.artifacts / "report/junit.xml")
    marks = {case.get("name"): [child.tag for child in case] for case in junit.iter("testcase")}
    assert (marks["scale on cpu"], marks["scale on npu"]) == ([], ["skipped"])
    for job in run.jobs.values():
        config = (job.workspace / ".git/config").read_text()
        assert not [token for token in github.tokens if token in job.log + config]


@pytest.mark.slow
def test_each_workflow_takes_only_its_own_events(project, github, tmp_path):
    project.backport("init")
    project.commit("Add the workflows")
    sha = project.commit("Fix", {"a.txt": "a\n", "b.txt": "b\n"})
    project.git("branch", "hand", "2.x")
    head = project.commit(f"Port\n\n(cherry picked from commit {sha})", {"a.txt": "a\n"}, on="hand")
    pull = github.add_pull("Port", "2.x", "hand")
    github.sync_pull_refs()

    for workflow, body in (
        ("backport.yml", "/backport-verify"),
        ("backport-check.yml", "/backport"),
    ):
        assert not Run(github, tmp_path / "no", workflow, "issue_comment", comment(pull, body)).jobs
    event = about(github, pull, "opened")
    run = Run(github, tmp_path / "run", "backport-check.yml", "pull_request_target", event)
    assert {name: job.failed for name, job in run.jobs.items()} == {"pick": False, "publish": True}
    assert github.statuses == [(head, "failure")]

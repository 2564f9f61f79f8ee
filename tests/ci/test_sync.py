"""The weekly sync: the workflow that `init` writes, and its steps."""

import json
import subprocess
import sys

import pytest
import yaml

from backport.ci import runner
from backport.ci.sync import Failures
from backport.ci.workflows import SYNC
from backport.cli._sync_lines import requests_in
from backport.errors import UsageError
from tests.ci.actions_runner import Run
from tests.ci.events import share_config
from tests.forge.fixtures import verified
from tests.sync.helpers import as_maintainer


def pick(ci, line, failed=""):
    found = ci.step({}, "find", f"--sync={line}", f"--failed={failed}", scopes={})
    [row] = json.loads(found.outputs["tasks"])
    return ci.step({}, "pick", f"--task={row['task']}", scopes={})


def publish(project, ci, picked):
    verified(project, ci.reports / "picked", ci.reports / "verified-cpu", "cpu")
    return ci.step({}, "publish", "--on=cpu", f"--plan={picked.outputs['plan']}")


def test_a_line_is_text():
    text = "\ufeff# weekly\r\n 2.x --grep '$(id) #1' --fixes --group=op \r\n\r\nrelease/1.4\r\n"
    first, second = requests_in(text)
    assert (first.grep, first.fixes, first.group) == (("$(id) #1",), True, "op")
    assert (second.branches, second.fixes) == (("release/1.4",), False)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("# none", "No line"),
        ("--fixes", "begin with the name"),
        ("release/* --fixes", "begin with the name"),
        ("2.x --fixs", "No such option"),
        ("2.x --since 2 weeks", "extra argument"),
        ("2.x --grep 'a", "No closing quotation"),
        ("2.x --resolver mend", "--resolver cannot be used"),
        ("2.x --no-build", "--no-build cannot be used"),
        ("2.x\n2.x --fixes", "same branch"),
    ],
)
def test_a_bad_line_is_refused(text, problem):
    with pytest.raises(UsageError, match=problem):
        requests_in(text)


def test_init_keeps_the_filters_when_the_devices_change(project):
    me, path = as_maintainer(project), project.root / SYNC
    for bad in ("2.x --fixs", "2.x --grep '${{ secrets.A }}'", "2.x\nx: y", ""):
        assert me.run("init", "--sync", bad).code == 2
    assert me.run("init").code == 0 and not path.exists()
    me.run("init", "--sync", "2.x", "--sync", "1.x")
    path.write_text(path.read_text().replace("    2.x --fixes", "    2.x --grep 'a: #b'"))
    me.run("init", "--force", "--runner", "npu=ascend", "--sync", "1.x --op nms")
    workflow = yaml.safe_load(path.read_text())
    assert workflow["env"]["BACKPORT_SYNC"] == "2.x --grep 'a: #b'\n1.x --op nms\n"
    assert list(workflow["jobs"]) == ["try-cpu", "try-npu", "find", "run"]
    assert not [
        job
        for name, job in workflow["jobs"].items()
        if name != "run" and "write" in job["permissions"].values()
    ]


def test_each_group_gets_a_pull_request_and_the_summary_has_the_table(project, github, ci):
    shas = [project.commit(f"Fix {name}", {f"{name}.txt": "new\n"}) for name in "abc"]
    project.commit("Add a feature", {"feature.txt": "new\n"})
    project.commit("Ours", {"c.txt": "old\n"}, on="2.x")
    picked = pick(ci, "2.x --fixes --group commit")
    assert picked.code == 0 and not picked.summary and not github.pulls
    done = publish(project, ci, picked)
    assert done.code == 0 and not github.comments
    assert [(p.head[-9:], p.draft) for p in github.open_pulls()] == [
        (s[:9], False) for s in shas[:2]
    ]
    assert "/pull/2>: Ready to merge" in done.summary and "2 picked, 1 conflict" in done.summary
    assert f"`backport pick {shas[2][:12]} --branch=2.x --from=master`" in done.summary
    rows = json.loads((ci.reports / "published/report.json").read_text())["commits"]
    assert [(row["pull_request"] or "")[-2:] for row in rows] == ["/1", "/2", ""]


def test_with_nothing_to_pick_no_other_job_runs(project, ci):
    picked = pick(ci, "2.x")
    assert (picked.code, picked.outputs) == (0, {}) and "nothing is missing" in picked.summary
    project.git("push", "-q", "origin", "2.x:refs/tags/v2")
    assert pick(ci, "v2").code == ci.step({}, "find", "--sync=2.x", "--failed=[").code == 2


def test_a_resolver_neither_takes_a_failed_commit_nor_pauses(project, ci, fix):
    share_config(project, '[resolver]\ncommand = "false"\nattempts = 1\n')
    project.commit("Another way", {"notes.txt": "at most\n"}, on="2.x")
    bad = project.commit("Fix it badly", {"bad.txt": "1\n"})
    failed = Failures("npu", {"2.x": {bad: "A test fails."}, "1.x": {fix: "Elsewhere."}}).encode()
    summary = pick(ci, "2.x --fixes", f"\n{failed}\n").summary
    assert "1 conflict, 1 failed" in summary and "On npu: A test fails." in summary
    assert "did not finish" in summary and "paused" not in summary and "--continue" not in summary


def test_a_summary_is_cut_to_what_the_runner_takes(project, ci, fix, monkeypatch):
    project.commit("Another way", {"notes.txt": "at most\n"}, on="2.x")
    monkeypatch.setattr(runner, "LONGEST_SUMMARY", 200)
    summary = pick(ci, "2.x").summary
    assert len(summary.encode()) <= 200 and "was cut" in summary and "1 conflict" in summary


@pytest.mark.slow
def test_a_commit_that_fails_on_a_device_is_left_out_in_the_same_run(project, github, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    project.fork({"csrc/start.c": "int start;\n"})
    build = '[build]\ncommand = "test -z $MODEL_KEY && cc -fsyntax-only csrc/*.c"\n'
    resolver = '[resolver]\ncommand = "false"\nkeys = ["MODEL_KEY"]\n'
    share_config(project, f'python = "{tmp_path}/env/bin/python"\n{build}{resolver}')
    as_maintainer(project).run("init", "--sync", "2.x")
    project.commit("Add the workflows")
    values = ("1", "1 / sizeof(struct unknown)", "3")
    first, bad, last = (
        project.commit(f"Fix value {n}", {f"csrc/value{n}.c": f"int value{n} = {value};\n"})
        for n, value in enumerate(values)
    )
    github.is_private = True  # So that every job needs its read permissions too.
    secrets = {"MODEL_KEY": "key-for-the-model"}
    run = Run(github, tmp_path / "run", "backport-sync.yml", "schedule", {}, secrets=secrets)
    assert list(run.jobs) == ["try-cpu", "find", "pick", "draft", "verify-cpu", "publish"]
    assert not [job.log for job in run.jobs.values() if job.failed]
    [pull] = github.open_pulls()
    assert (pull.head, github.comments) == ("backport/2.x/sync", [])
    assert [sha[:9] in pull.body for sha in (first, bad, last)] == [True, False, True]
    assert "**Builds:**" in pull.body
    summary = (run.jobs["publish"].folder / "summary").read_text()
    assert "On cpu: The backport does not build." in summary and "/pull/1" in summary
    given = [
        name
        for name, job in run.jobs.items()
        for env in job.environments
        if secrets["MODEL_KEY"] in env.values()
    ]
    assert given == ["pick"]

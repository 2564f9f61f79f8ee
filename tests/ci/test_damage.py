"""Damaged events, plans and comments give a clear error, or lose only what was damaged."""

import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings

from backport.ci import outcomes
from backport.ci.event import read_event, task_for
from backport.ci.task import JobPlan, Task
from backport.errors import BackportError, UsageError
from backport.forge import open_forge
from backport.pipeline.workspace import Workspace
from tests.ci.events import about, comment, merged
from tests.report.damage import damaged_bytes, damaged_json
from tests.report.samples import target


@pytest.fixture
def read(project, github, tmp_path, monkeypatch):
    """The task that the content of an event's file asks for."""
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event.json"))
    with Workspace.open(project.root) as workspace:
        forge = open_forge(workspace.repo, workspace.remote, workspace.config.pr)

        def read(content):
            (tmp_path / "event.json").write_bytes(content)
            return task_for(read_event(), forge, workspace)

        yield read


@pytest.mark.parametrize("kind", ["an outsider's command", "a fork's push", "a label"])
def test_a_damaged_event_never_asks_for_more_than_the_whole_one(github, read, fix, kind):
    done = merged(github, fix, "backport 2.x")
    fork = github.add_pull("Port", "2.x", "hand", repository="them/kernels")
    pushed = {"number": fork.number, "head": {"sha": "0" * 40}}
    event = {
        "an outsider's command": comment(done, "/backport 2.x", by="contributor"),
        "a fork's push": about(github, fork, "synchronize", pull_request=pushed),
        "a label": about(github, done, "labeled", label={"name": "backport 2.x"}),
    }[kind]
    content = json.dumps(event).encode()

    def asked(content):
        task = read(content)
        return (task.kind, task.branches, task.may_run) if isinstance(task, Task) else None

    whole = asked(content)
    assert whole in (None, ("check", (), False), ("backport", ("2.x",), True))
    assert (whole is None) == (kind == "an outsider's command")

    @settings(max_examples=80, suppress_health_check=[HealthCheck.too_slow])
    @given(damaged_json(content))
    def check(damaged):
        with suppress(BackportError):
            assert asked(damaged) in (None, whole)

    check()


@pytest.mark.parametrize("content", [b"", b"\xff", b'{"a":' * 10**5], ids=len)
def test_what_is_no_event_and_no_plan_is_named(read, content):
    with pytest.raises(UsageError, match=r"event\.json is not an event"):
        read(content)
    with pytest.raises(UsageError, match="--plan is not a plan"):
        JobPlan.decode(content.decode(errors="surrogateescape"))
    with pytest.raises(UsageError, match="--task is not a task"):
        Task.decode(content.decode(errors="surrogateescape"))


@given(damaged_json(JobPlan("backport", 1, "digest").encode().encode()))
def test_a_damaged_plan_is_refused_or_is_a_plan(content):
    with suppress(UsageError):
        plan = JobPlan.decode(content.decode(errors="surrogateescape"))
        assert JobPlan.decode(plan.encode()) == plan


FAILED = [target(branch=name, error="It broke.") for name in ("1.x", "2.x")]


@given(damaged_bytes(outcomes.update_comment("", FAILED, None).encode()))
def test_a_damaged_comment_takes_a_new_outcome_and_gains_no_other(content):
    page = outcomes.update_comment(content.decode(errors="replace"), [target()], None)
    parts = outcomes.sections(page)
    assert [name for name, text in parts.items() if "Ready to merge" in text] == ["2.x"]
    assert "It broke" not in parts["2.x"]

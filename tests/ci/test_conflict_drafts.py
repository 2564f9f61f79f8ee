"""Conflicts in CI: the resolver, and drafts that have a conflict."""

import re
from pathlib import Path

import pytest
from msgspec import yaml

from backport import api
from backport.ci.resolver import allow_resolver_in, key_fields
from backport.pipeline.conflict_draft import with_draft
from backport.pipeline.pick import PickRequest, pick_each
from backport.pipeline.workspace import Workspace
from backport.report import folder
from backport.report.view import to_report
from tests.forge.fixtures import configure, publish


def push_conflict(project, path, *picks):
    """Do what the jobs that pick and publish do. Return the report."""
    request = PickRequest(revisions=picks, branches=("2.x",), build=False, push=False)
    with Workspace.open(project.root) as workspace:
        [results] = pick_each(workspace, request)
        folder.write(workspace.repo, to_report([with_draft(workspace, results)]), path)
    api.abort(project.root)
    return publish(project, path).targets[0]


def test_by_default_a_conflict_is_not_pushed(project, github, fix, tmp_path):
    project.commit("Another way", {"notes.txt": "at most\n"}, on="2.x")
    assert push_conflict(project, tmp_path / "picked", fix).pull_request is None
    assert not github.pulls


@pytest.mark.parametrize("content", ["at most\n", "\0binary"])
def test_a_draft_cannot_pass_until_a_person_replaces_it(project, github, fix, tmp_path, content):
    configure(project, github, 'conflicts = "draft"')
    project.commit("Another way", {"notes.txt": content}, on="2.x")
    later = project.commit("Add more", {"more.txt": "1\n"})
    draft = push_conflict(project, tmp_path / "picked", fix, later)
    [pull] = github.pulls.values()
    assert (draft.status, pull.draft, github.tip(pull.head)) == ("conflict", True, draft.head)
    assert "backport pick --continue" in pull.body
    audit = api.audit(project.root, f"2.x..{draft.head}").targets[0]
    assert audit.codes == ["hunk-lost", "check-failed"]

    request = PickRequest(revisions=(fix, later), branches=("2.x",), build=False)
    paused = api.pick(project.root, request).targets[0]
    Path(paused.conflict.worktree, "notes.txt").write_text("at least\n")
    done = api.resume(project.root).targets[0]
    assert (done.pull_request, github.tip(pull.head)) == (draft.pull_request, done.head)
    assert not re.search("CONFLICT", project.git("log", f"2.x..{done.head}"))


@pytest.mark.parametrize(("step", "command"), [("pick", "mend"), ("all", None)])
def test_the_resolver_never_shares_a_job_with_the_write_token(project, step, command):
    project.write({".backport.toml": '[branch."2.x".resolver]\ncommand = "mend"\n'})
    with Workspace.open(project.root) as workspace:
        allow_resolver_in(step, workspace)
        assert workspace.config.for_branch("2.x").resolver.command == command


def test_the_keys_are_declared_passed_on_and_used():
    values = {"A": "${{ secrets.A }}", "B": "${{ secrets.B }}"}
    assert {name: yaml.decode(text) for name, text in key_fields(["A", "B"]).items()} == {
        "KEYSDECLARED": {"A": {"required": False}, "B": {"required": False}},
        "KEYSPASSED": values,
        "KEYSUSED": {"env": values},
    }
    assert not any(key_fields([]).values())

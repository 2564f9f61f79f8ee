"""Whose words count as evidence, and what people's decisions about a pull request mean."""

import os

import pytest

from backport.report import folder
from tests.forge.fixtures import configure, picked, publish, verified
from tests.forge.github_state import ROBOT
from tests.forge.test_github import forge_of


@pytest.mark.parametrize(
    ("author", "is_trusted"),
    [
        (ROBOT, True),
        ("our-token[bot]", True),
        ("release-app[bot]", True),
        ("colleague", True),
        ("stranger[bot]", False),
        ("release-app", False),
    ],
)
def test_only_our_own_and_configured_apps_are_trusted(project, github, tested, author, is_trusted):
    configure(project, github, 'trusted-apps = ["Release-App"]')
    publish(project, *tested)
    pull = github.pulls[1]
    pull.author = author
    github.add_comment(1, author, "<!-- backport:outcomes -->\nDone")
    os.environ["GITHUB_TOKEN"] = github.token("our-token[bot]")
    forge = forge_of(project)
    found = (forge.own_report(forge.pull(1)), forge.comment(1, "outcomes"))
    assert list(map(bool, found)) == [is_trusted] * 2


def test_a_token_that_cannot_lift_the_draft_still_writes_the_verdict(project, github, tested):
    publish(project, tested[0])
    os.environ["GITHUB_TOKEN"] = github.token(
        ROBOT, {"pull-requests": "write", "statuses": "write"}
    )
    [target] = publish(project, *tested).targets
    assert (target.error, github.statuses[-1][1]) == (None, "success")
    assert "Ready to merge" in github.pulls[1].body and "contents: write" in target.notes[-1]


def test_a_closed_pull_request_stays_closed(project, github, tested, fix, tmp_path):
    [first] = publish(project, tested[0]).targets
    pull = github.pulls[1]
    github.close_pull(pull)
    project.commit("Move on", {"other.txt": "1\n"}, on="2.x")
    newer = picked(project, tmp_path / "newer", fix)
    [again] = publish(project, newer).targets
    assert again.exit_code == 4 and "Reopen #1" in again.error
    assert github.tip(pull.head) == first.head

    # A device's result that was on its way must not bring the deleted branch back.
    project.git("push", "-q", "origin", f":{pull.head}")
    assert "Reopen #1" in publish(project, *tested).targets[0].error
    assert (len(github.pulls), github.tip(pull.head)) == (1, "")

    for _ in range(2):
        assert publish(project, newer).exit_code == 0
    assert len(github.pulls) == 2
    assert publish(project, newer).targets[0].pull_request.endswith("/2")


def test_a_new_start_names_the_closed_pull_request(project, github, tested, fix, tmp_path):
    publish(project, tested[0])
    github.close_pull(github.pulls[1])
    project.git("push", "-q", "origin", f":{github.pulls[1].head}")
    project.commit("Move on", {"other.txt": "1\n"}, on="2.x")
    publish(project, picked(project, tmp_path / "newer", fix))
    assert "was closed without a merge" in github.pulls[2].body


@pytest.mark.parametrize(("result", "state"), [("passed", "success"), ("failed", "failure")])
def test_a_result_after_the_merge_goes_to_the_merged_pull_request(
    project, github, tested, tmp_path, result, state
):
    configure(project, github, 'auto-merge = "merge"')
    [first] = publish(project, *tested, expected=["npu"]).targets
    pull = github.pulls[1]
    pull.draft = False
    github.close_pull(pull, merge_commit=first.head)
    project.git("push", "-q", "origin", f"{first.head}:2.x", f":{pull.head}")
    npu = verified(project, tested[0], tmp_path / "npu", "npu", npu=result)
    [late] = publish(project, tested[0], npu).targets
    assert (late.pull_request, late.error) == (first.pull_request, None)
    assert (len(github.pulls), github.tip(pull.head), github.statuses[-1][1]) == (1, "", state)
    assert (pull.draft, pull.auto_merge) == (False, None)


def test_one_folder_can_hold_several_backports_to_one_branch(project, github, tmp_path):
    shas = [project.commit(name, {f"{name}.txt": "1\n"}) for name in "ab"]
    report, other = (folder.load(picked(project, tmp_path / sha, sha)) for sha in shas)
    report.targets += other.targets
    with project.open() as repo:
        folder.write(repo, report, tmp_path / "both")
    cpu = verified(project, tmp_path / shas[1], tmp_path / "cpu", "cpu")
    publish(project, tmp_path / "both", cpu, devices={cpu: "cpu"})
    assert [(p.title, p.draft) for p in github.open_pulls()] == [
        ("[2.x] a", True),
        ("[2.x] b", False),
    ]

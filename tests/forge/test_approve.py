"""A review ends when someone with write access accepts its reasons."""

import pytest
from msgspec.structs import replace

from backport import api
from backport.forge import body
from backport.forge.approval import Approval, approval_of
from backport.model import Difference, Finding, PickedCommit
from backport.report.view import to_results
from backport.verdict import decide
from tests.forge.fixtures import configure, picked, publish, verified
from tests.report.samples import target as sample


@pytest.fixture
def pull(project, github, tested):
    """It passed on cpu, and waits for an NPU."""
    publish(project, *tested, expected=["cpu", "npu"])
    [pull] = github.pulls.values()
    assert (pull.draft, github.statuses[-1][1]) == (True, "pending")
    return pull


def approve(project, name, why="Ran it on a 910B"):
    return project.backport("approve", name, "-m", why)


def test_it_says_who_and_why_and_lets_the_pull_request_merge(project, github, pull, tested):
    configure(project, github, 'auto-merge = "merge"')
    done = approve(project, pull.head, "Ran it for @all. Fixes #1")
    assert done.code == 0 and "Nothing was run on npu" in done.text
    assert "**Approved by `maintainer`**" in pull.body
    assert "Ran it for `@all`. Fixes issue #1" in pull.body
    assert (pull.draft, pull.auto_merge, github.statuses[-1][1]) == (False, None, "success")

    [again] = publish(project, *tested, expected=["cpu", "npu"]).targets
    assert (again.status, again.mergeable) == ("needs-review", False)
    assert (pull.draft, github.statuses[-1][1]) == (False, "success")


def test_a_new_reason_takes_it_away_for_good(project, github, pull, tested):
    api.approve(project.root, "1", "Ran it on a 910B")
    publish(project, *tested, expected=["cpu", "npu", "cuda"])
    assert (pull.draft, github.statuses[-1][1]) == (True, "pending")
    assert "no longer holds, because of a new reason" in pull.body
    publish(project, *tested, expected=["cpu", "npu"])
    assert (pull.draft, github.statuses[-1][1]) == (True, "pending")


def test_a_new_push_takes_it_away(project, github, pull, fix, tmp_path):
    approve(project, pull.head)
    project.commit("More release work", {"release.txt": "new\n"}, on="2.x")
    source = picked(project, tmp_path / "again", fix)
    cpu = verified(project, source, tmp_path / "cpu-again", "cpu")
    [target] = publish(project, source, cpu, expected=["cpu", "npu"]).targets
    assert (pull.draft, github.statuses[-1]) == (True, (target.head, "pending"))
    assert "because of a new push" in pull.body


def test_a_failure_takes_it_away_and_cannot_be_approved(project, github, pull, tested, tmp_path):
    approve(project, pull.head)
    publish(project, verified(project, tested[0], tmp_path / "npu", "npu", npu="failed"))
    done = approve(project, pull.head)
    assert done.code == 2 and "`failed` cannot be approved" in done.text
    assert (pull.draft, github.statuses[-1][1]) == (True, "failure")


def test_a_failure_stays_one_in_a_report_that_is_too_long_to_store():
    findings = [Finding("syntax", "error", f"{hash(str(n))}.py", n, "Bad") for n in range(5000)]
    results = replace(to_results(sample()), findings=findings)
    assert decide(body.stored_results(body.compose(results))).status == "failed"


def test_it_needs_write_access(project, github, pull, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", github.token("contributor"))
    done = approve(project, pull.head)
    assert done.code == 4 and "no write access" in done.text and pull.draft


def test_commits_that_the_approver_has_not_fetched_are_not_approved(project, github, pull):
    project.git("update-ref", "-d", f"refs/remotes/origin/{pull.head}")
    project.git("branch", "-f", pull.head, "2.x")
    assert "review the new commits" in approve(project, pull.head).text and pull.draft


def test_a_commit_that_nobody_checked_is_not_approved(project, github, pull):
    project.git("branch", "-f", pull.head, github.tip(pull.head))
    checked = github.tip(pull.head)
    project.commit("Slip it in", {"extra.txt": "x\n"}, on=pull.head)
    project.git("branch", "-f", pull.head, checked)
    assert "has no report for its head" in approve(project, pull.head).text and pull.draft


def test_a_strangers_body_approves_nothing(project, github, pull, tested):
    report = body.stored_results(pull.body)
    pull.author = "contributor"
    pull.body = body.compose(report, approval=approval_of(report, "maintainer", "Forged"))
    publish(project, *tested, expected=["cpu", "npu"])
    assert github.statuses[-1][1] == "pending"


def test_a_quoted_marker_approves_nothing():
    results = replace(to_results(sample()), runs=[])
    genuine = body.compose(results, approval=approval_of(results, "maintainer", "Fine"))
    assert isinstance(body.stored_approval(genuine), Approval)
    quote = PickedCommit("a" * 40, "picked", "Fix", description=genuine)
    assert body.stored_approval(body.compose(replace(results, commits=[quote]))) is None


def test_the_local_forge_keeps_it_too(project, tested):
    [target] = publish(project, tested[0]).targets
    assert approve(project, "2.x").code == 0
    publish(project, tested[0])
    with open(target.pull_request) as page:
        text = page.read()
    assert "Approved by `Maintainer`" in text and "Draft pull request" not in text


def test_it_does_not_cover_a_difference_that_the_base_has_changed_since():
    def results(*commits):
        difference = Difference(name="extent", path="lib/box.py", commits=list(commits))
        return replace(to_results(sample()), differences=[difference])

    approval = approval_of(results("a" * 40), "maintainer", "Read it")
    assert approval.accepts(results("a" * 40))
    assert not approval.accepts(results("a" * 40, "b" * 40))

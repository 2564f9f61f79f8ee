"""What `backport ci` does for each event. The steps run in this process, from shallow clones."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from backport.ci import outcomes, runner
from backport.model import Finding
from backport.report.schema import Report
from tests.ci.events import about, by_hand, comment, merged
from tests.report.samples import target


def commands_obeyed(log):
    """The workflow commands that a runner would act on."""
    heard = re.sub(r"::stop-commands::(\w+)\n.*?\n::\1::\n", "", log, flags=re.DOTALL)
    return re.findall(r"^\s*::([\w-]+)", heard, re.MULTILINE)


def test_labels_before_and_after_the_merge_share_one_comment(project, github, ci):
    project.fork(branch="1.x")
    pull = merged(github, project.commit("Fix", {"a.txt": "a\n"}), "backport 2.x", "bug")
    done = ci(about(github, pull, "closed"))
    assert (done.code, done.outputs["status"]) == (0, "ready"), done.log
    assert "/pull/2" in done.outputs["pull-requests"] and "Ready to merge" in done.summary
    github.pulls[2].state = "closed"

    # The run for this label was dropped from the queue; the next label's run makes up for it.
    pull.labels += ["backport 1.x", "backport 9.x"]
    done = ci(about(github, pull, "labeled", label={"name": "backport 9.x"}))
    assert [(p.base, p.draft) for p in github.open_pulls()] == [("1.x", False)]
    [said] = github.comments
    parts = outcomes.sections(said.body)
    assert "/pull/2" in parts["2.x"] and "/pull/3" in parts["1.x"]
    assert done.code == 2 and "There is no branch" in parts["9.x"]


def test_a_label_waits_for_the_merge(github, ci):
    pull = github.add_pull("Open", "master", "master", labels=["backport 2.x"])
    assert "not merged" in ci(about(github, pull, "labeled", label={"name": "backport 2.x"})).log
    pull.state = "closed"
    assert "not merged" in ci(about(github, pull, "closed")).log
    assert (len(github.pulls), github.comments) == (1, [])


def test_a_command_needs_write_access_and_merged_work(github, ci, fix):
    pull, unmerged = merged(github, fix), github.add_pull("Open", "master", "master")
    for login in ("contributor", "stranger"):
        assert "no write access" in ci(comment(pull, "/backport 2.x", by=login)).log
    assert "Nothing to do" in ci(comment(pull, "/backports 2.x")).log
    assert (len(github.pulls), github.comments) == (2, [])
    ci(comment(unmerged, "/backport 2.x"))
    assert "Only merged work" in github.comments[0].body and len(github.pulls) == 2
    for _ in range(2):
        assert ci(comment(pull, "/backport 2.x \r\nThanks.")).code == 0
    assert (github.pulls[3].head, len(github.pulls), len(github.comments)) == (
        "backport/2.x/pr-1",
        3,
        2,
    )


def test_work_that_is_already_there_is_a_success_with_no_pull_request(project, github, ci, fix):
    project.commit("The same", {"notes.txt": "at least\n"}, on="2.x")
    done = ci(about(github, merged(github, fix, "backport 2.x"), "closed"))
    assert (done.code, len(github.pulls)) == (0, 1)
    assert "Already present" in github.comments[0].body


def test_the_commands_in_a_conflicts_comment_work_when_pasted(project, github, ci, fix):
    project.commit("Another way", {"notes.txt": "at most\n"}, on="2.x")
    done = ci(about(github, merged(github, fix, "backport 2.x"), "closed"))
    assert (done.code, done.outputs["status"], len(github.pulls)) == (3, "conflict", 1)
    start, finish = re.findall(r"```sh\n(.*)\n```", github.comments[0].body)[:2]
    script = (
        f'backport() {{ "{sys.executable}" -m backport "$@"; }}\n{start}\n'
        f'for file in .git/backport/*/*/notes.txt; do echo "at least" > "$file"; done\n{finish}'
    )
    pasted = subprocess.run(["bash", "-c", script], cwd=project.root, capture_output=True)
    assert pasted.returncode == 0, pasted.stdout + pasted.stderr
    assert github.pulls[2].head == "backport/2.x/pr-1"


def test_a_replaced_artifact_is_refused(github, ci, fix):
    def replace():
        shutil.copy(ci.reports / "verified-cpu/report.json", ci.reports / "picked")

    done = ci(about(github, merged(github, fix, "backport 2.x"), "closed"), replace)
    assert (done.code, len(github.pulls)) == (2, 1)
    assert "not what the pick step wrote" in done.log


def test_a_missing_job_leaves_a_draft(github, ci, fix):
    event = about(github, merged(github, fix, "backport 2.x"), "closed")
    done = ci(event, lambda: shutil.rmtree(ci.reports / "verified-cpu"))
    assert (done.outputs["status"], github.pulls[2].draft) == ("needs-review", True)
    assert "Nothing was run on cpu" in github.pulls[2].body


@pytest.mark.parametrize(
    ("job_is_lost", "status", "mergeable", "codes"),
    [(False, "ready", "true", []), (True, "needs-review", "false", ["device-not-run"])],
)
def test_the_outputs_say_whether_to_merge_and_why_not(
    github, ci, fix, job_is_lost, status, mergeable, codes
):
    def lose_the_job():
        if job_is_lost:
            shutil.rmtree(ci.reports / "verified-cpu")

    outputs = ci(about(github, merged(github, fix, "backport 2.x"), "closed"), lose_the_job).outputs
    assert (outputs["status"], outputs["mergeable"]) == (status, mergeable)
    assert json.loads(outputs["codes"]) == codes


def test_a_hand_made_backport_gets_a_status_and_one_comment(project, github, ci):
    sha = project.commit("Fix", {"a.txt": "a\n", "b.txt": "b\n"})
    head = by_hand(project, sha, {"a.txt": "a\n"})
    pull = github.add_pull("Port", "2.x", "hand", author="colleague", body="Mine")
    done = ci(about(github, pull, "opened"))
    assert (done.code, github.statuses) == (1, [(head, "failure")])
    assert "**Lost** `b.txt" in github.comments[0].body and "file=b.txt" in done.log

    head = project.commit("The rest", {"b.txt": "b\n"}, on="hand")
    assert ci(about(github, pull, "synchronize")).code == 0
    [said] = github.comments
    assert "Ready to merge" in said.body and github.statuses[-1] == (head, "success")
    assert (pull.body, len(github.pulls)) == ("Mine", 1)


def test_a_push_during_the_check_makes_its_evidence_stale(project, github, ci, fix):
    by_hand(project, fix, {"notes.txt": "at least\n"})
    pull = github.add_pull("Port", "2.x", "hand")
    done = ci(about(github, pull, "opened"), lambda: project.commit("More", {"x": "1"}, on="hand"))
    assert done.code == 4 and "stale" in done.log
    assert (github.statuses, github.comments) == ([], [])


def test_a_persons_push_to_our_pull_request_replaces_its_verdict(project, github, ci, fix):
    ci(about(github, merged(github, fix, "backport 2.x"), "closed"))
    ours = github.pulls[2]
    assert "already shows the evidence" in ci(about(github, ours, "opened")).log
    project.git("fetch", "-q")
    project.commit("Undo it", {"notes.txt": "other\n"}, on=ours.head)
    ci(about(github, ours, "synchronize"))
    assert ours.draft and "Ready to merge" not in ours.body


def test_a_forks_code_runs_only_when_a_maintainer_names_its_head(project, github, ci, fix):
    head = by_hand(project, fix, {"notes.txt": "at least\n"})
    shutil.copytree(project.remote, github.folder / "them/kernels.git")
    project.git("push", "-q", "origin", ":hand")
    pull = github.add_pull("Port", "2.x", "hand", repository="them/kernels")
    ci(about(github, pull, "opened", sender="contributor"))
    assert github.statuses == [(head, "pending")] and not (ci.reports / "verified-cpu").exists()
    [ask] = set(re.findall(r"`(/backport-verify \w+)`", github.comments[0].body))
    ci(comment(pull, f"/backport-verify {'0' * 40}"))
    assert len(github.statuses) == 1
    ci(comment(pull, ask))
    assert github.statuses[-1] == (head, "success")


def test_a_pull_request_into_another_branch_is_left_alone(github, ci):
    pull = github.add_pull("Feature", "master", "2.x")
    assert "Nothing to do" in ci(about(github, pull, "opened")).log


def test_users_text_is_no_workflow_command(project, github, ci):
    sha = project.commit("::add-mask::x ##[error]y", {"::error::a.txt": "a\n"})
    done = ci(about(github, merged(github, sha, "backport 2.x", "backport ::debug::x"), "closed"))
    assert "::add-mask::x" in done.log and commands_obeyed(done.log) == ["notice", "error"]
    assert not [token for token in github.tokens if token in done.log + done.summary]


def test_an_annotation_is_one_line_whatever_it_quotes():
    finding = Finding("k", "error", "a,b::c.py", 3, "100%\n::add-mask::x")
    assert list(runner.annotations(Report(targets=[target(findings=[finding])])))[1] == (
        "::error title=k on 2.x,file=a%2Cb%3A%3Ac.py,line=3::100%25%0A::add-mask::x"
    )


def test_the_comment_fits_with_many_failed_targets():
    findings = [Finding("k", "error", f"{n}.py", 1, "long" * 250) for n in range(10)]
    targets = [target(branch=f"-->{n}.x", findings=findings) for n in range(10)]
    page = outcomes.update_comment("", targets, None)
    assert len(page) < 65_536 and page.count("**Backport to") == 10 and "was cut" in page
    assert outcomes.sections(page).keys() == {made.branch for made in targets}


def test_outside_ci_it_says_what_to_use(project):
    run = project.backport("ci")
    assert run.code == 2 and "backport pick" in run.out + run.err

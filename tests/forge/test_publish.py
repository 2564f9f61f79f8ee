"""`backport publish`: evidence from many machines, none of which is trusted."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from backport.errors import UsageError
from backport.forge import body
from backport.report import folder
from backport.report.view import to_results
from tests.forge.fixtures import picked, publish, verified


def edit(path, **fields):
    document = json.loads((path / "report.json").read_text())
    document["targets"][0].update(fields)
    (path / "report.json").write_text(json.dumps(document))


def branches(project):
    return project.git("for-each-ref", "--format=%(refname:short)", cwd=project.remote).split()


def results(target):
    return {row.device: row.result for row in target.ops}


def test_another_clone_publishes_to_the_local_forge(project, tested, fix, tmp_path):
    project.git("clone", "-q", "--depth=1", f"file://{project.remote}", str(tmp_path / "other"))
    run = project.backport("publish", *reversed(tested), "--json", cwd=tmp_path / "other")
    assert (run.code, run.target["status"]) == (0, "ready")
    name = f"backport/2.x/{fix[:9]}"
    assert project.git("rev-parse", name, cwd=project.remote) == run.target["head"]
    page = Path(run.target["pull_request"]).read_text()
    assert page.startswith("# \\[2.x\\] Fix the threshold\n\nPull request from")
    assert run.target["stages"] == ["plan", "apply", "check", "build", "parity", "publish"]


def test_each_device_speaks_for_itself(project, tested, tmp_path):
    cpu = verified(project, tested[0], tmp_path / "a", "cpu", cpu="passed", cuda="compiled")
    gpu = verified(project, tested[0], tmp_path / "b", "cuda", cpu="unavailable", cuda="passed")
    assert publish(project, tested[0], cpu).targets[0].status == "needs-review"
    [target] = publish(project, tested[0], cpu, gpu).targets
    assert (target.status, results(target)) == ("ready", {"cpu": "passed", "cuda": "passed"})


def test_a_failure_anywhere_stands_and_nothing_is_pushed(project, tested, tmp_path):
    other = verified(project, tested[0], tmp_path / "b", "cpu", cpu="failed")
    edit(other, status="ready", reasons=[])
    report = publish(project, *tested, other)
    assert (report.exit_code, branches(project)) == (1, ["2.x", "master"])


@pytest.mark.parametrize("forge", ["local", "github"])
def test_a_missing_device_is_added_later_by_hand(project, request, forge, tested, tmp_path):
    github = request.getfixturevalue("github") if forge == "github" else None

    def is_draft(target):
        return github.pulls[1].draft if github else "Draft" in Path(target.pull_request).read_text()

    [first] = publish(project, *tested, expected=["cpu", "npu"]).targets
    assert (first.status, results(first)["npu"]) == ("needs-review", "unavailable")
    assert is_draft(first)
    npu = verified(project, tested[0], tmp_path / "npu", "npu")
    # As from `verify RANGE`, which knows neither the pick nor the branches.
    edit(npu, stages=["apply", "check", "build", "parity"], branch=first.base[:9], head_branch=None)
    [later] = publish(project, npu).targets
    assert (later.status, results(later)) == ("ready", {"cpu": "passed", "npu": "passed"})
    assert later.pull_request == first.pull_request and not is_draft(later)


def test_picking_again_does_not_erase_a_failure_on_another_device(project, tested, fix, tmp_path):
    publish(project, *tested)
    publish(project, verified(project, tested[0], tmp_path / "npu", "npu", npu="failed"))
    run = project.backport("pick", fix, "--no-build", "--json")
    assert run.code == 1 and "Failed; do not merge" in Path(run.target["pull_request"]).read_text()


@pytest.mark.parametrize("rerun", ["cut short", "on another device"])
def test_only_a_whole_run_on_its_device_clears_a_failure(project, tested, tmp_path, rerun):
    publish(project, *tested)
    publish(project, verified(project, tested[0], tmp_path / "npu", "npu", npu="failed"))
    again = verified(project, tested[0], tmp_path / "again", "npu")
    devices = {again: "cuda"} if rerun == "on another device" else {}
    if rerun == "cut short":
        edit(again, status="failed", error="The disk is full.", error_code=4)
    assert publish(project, *tested, again, devices=devices).targets[0].status == "failed"
    whole = verified(project, tested[0], tmp_path / "whole", "npu")
    assert publish(project, *tested, whole).targets[0].status == "ready"


def test_a_pick_that_builds_nothing_does_not_erase_a_failed_build(project, tested, tmp_path):
    [first] = publish(project, tested[0]).targets
    broken = {"side": "backport", "commit": first.head, "result": "failed"}
    edit(tested[1], builds=[broken], ops=[], evidence=[], stages=[*first.stages[:3], "build"])
    publish(project, *tested)
    assert publish(project, tested[0]).targets[0].reasons == ["The backport does not build."]


def test_a_build_that_failed_on_one_device_is_cleared_only_there(project, tested, tmp_path):
    [first] = publish(project, *tested).targets
    npu = verified(project, tested[0], tmp_path / "npu", "npu")
    broken = {"side": "backport", "commit": first.head, "result": "failed", "devices": ["npu"]}
    edit(npu, builds=[broken], ops=[], evidence=[], stages=[*first.stages[:3], "build"])
    publish(project, npu)
    assert publish(project, *tested).targets[0].reasons == ["The backport does not build."]
    mended = verified(project, tested[0], tmp_path / "mended", "npu")
    assert publish(project, *tested, mended).targets[0].status == "ready"


@pytest.mark.parametrize("outcome", ["passed", "failed-before"])
def test_a_failure_outlasts_a_report_that_is_too_long_to_store(project, tested, tmp_path, outcome):
    publish(project, *tested)
    npu = verified(project, tested[0], tmp_path / "npu", "npu", npu="failed")
    names = (hashlib.sha256(b"%d" % number).hexdigest() for number in range(600))
    edit(npu, tests=[{"id": name, "outcome": outcome} for name in names])
    publish(project, npu)
    [again] = publish(project, *tested).targets
    assert (again.status, again.reasons) == ("failed", ["Parity failed for nms on npu."])
    whole = verified(project, tested[0], tmp_path / "whole", "npu")
    assert publish(project, *tested, whole).targets[0].status == "ready"


def test_running_one_device_again_replaces_only_its_own_results(project, tested, tmp_path):
    publish(project, *tested, expected=["cpu", "npu"])
    publish(project, verified(project, tested[0], tmp_path / "npu", "npu", npu="failed"))
    [target] = publish(project, verified(project, tested[0], tmp_path / "again", "npu")).targets
    assert (target.mergeable, results(target)) == (True, {"cpu": "passed", "npu": "passed"})


def test_picking_again_does_not_forget_an_expected_device(project, tested):
    publish(project, *tested, expected=["npu"])
    assert publish(project, *tested).targets[0].codes == ["device-not-run"]
    assert publish(project, *tested, expected=["cpu"]).targets[0].mergeable


def test_no_folder_can_say_that_code_needs_no_evidence(project, tested):
    for path in tested:
        edit(path, needs="nothing", ops=[], builds=[], evidence=[])
    [target] = publish(project, *tested).targets
    assert (target.mergeable, target.codes) == (False, ["nothing-compared"])


def test_later_evidence_does_not_clear_what_else_is_open(project, tested, tmp_path):
    edit(tested[0], concerns=["Look at this."])
    publish(project, *tested, expected=["npu"])
    npu = verified(project, tested[0], tmp_path / "npu", "npu")
    edit(npu, stages=["apply", "check", "build", "parity"], concerns=[])
    assert publish(project, npu).targets[0].reasons == ["Look at this."]


def test_a_required_device_comes_from_our_own_config(project, tested):
    project.write({".backport.toml": '[parity]\nrequire-devices = ["npu"]\n'})
    assert publish(project, *tested).targets[0].status == "needs-review"


def test_a_run_that_was_cut_short_proves_nothing(project, tested):
    edit(tested[1], status="failed", error="The disk is full.", error_code=4)
    [target] = publish(project, *tested).targets
    assert (target.status, target.ops) == ("needs-review", [])
    assert "The disk is full." in target.reasons[0]


def test_a_device_job_can_vouch_only_for_its_device(project, tested, tmp_path):
    liar = verified(project, tested[0], tmp_path / "b", "cpu", cpu="passed", npu="passed")
    tree = folder.load(liar).targets[0].tree
    edit(liar, evidence=[{"tree": tree, "devices": ["cpu", "npu"], "environment": {}}], hunks=[])
    [target] = publish(project, tested[0], liar, devices={liar: "cpu"}).targets
    assert (target.status, results(target)["npu"]) == ("needs-review", "unavailable")
    assert target.hunks


def test_evidence_for_an_earlier_tree_is_refused(project, tested, fix, tmp_path):
    project.commit("Move on", {"other.txt": "1\n"}, on="2.x")
    with pytest.raises(UsageError, match="stale"):
        publish(project, picked(project, tmp_path / "again", fix), tested[1])
    assert branches(project) == ["2.x", "master"]


def test_a_newer_pick_replaces_ours_and_an_older_one_does_not(project, tested, fix, tmp_path):
    publish(project, *tested)
    project.commit("Move on", {"other.txt": "1\n"}, on="2.x")
    [new] = publish(project, picked(project, tmp_path / "again", fix)).targets
    assert (new.error, new.evidence) == (None, [])
    assert publish(project, *tested).exit_code == 4
    assert project.git("rev-parse", new.head_branch, cwd=project.remote) == new.head


def test_a_persons_commits_are_never_overwritten(project, tested):
    [target] = publish(project, *tested).targets
    theirs = project.commit("By hand", {"hand.txt": "1\n"}, on=target.head_branch)
    [again] = publish(project, *tested).targets
    assert again.exit_code == 4 and "Nothing was overwritten" in again.error
    assert project.git("rev-parse", target.head_branch, cwd=project.remote) == theirs


def test_a_folder_cannot_choose_the_branch_to_push_to(project, tested, fix):
    before = project.git("rev-parse", "2.x", cwd=project.remote)
    edit(tested[0], head_branch="2.x")
    assert publish(project, *tested).targets[0].head_branch == f"backport/2.x/{fix[:9]}"
    assert project.git("rev-parse", "2.x", cwd=project.remote) == before


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"head": "--upload-pack=x"}, "where an object id belongs"),
        ({"tree": "1" * 40}, "not those of the report"),
        ({"base": "1" * 40}, "does not have"),
        ({"branch": "gone"}, "no branch"),
        ({"status": "fine"}, "not a valid report"),
        ({"ops": [{"op": "nms", "device": "npu", "result": "passed"}]}, "no run there"),
        ({"evidence": [{"tree": "1" * 40, "devices": [], "environment": {}}]}, "stale"),
    ],
)
def test_a_doctored_report_is_refused(project, tested, fields, message):
    edit(tested[0], **fields)
    with pytest.raises(UsageError, match=message):
        publish(project, tested[0])


def test_commits_cannot_be_smuggled_in_under_the_base(project, fix, tmp_path):
    project.fork(branch="1.x")
    path = picked(project, tmp_path / "p", project.commit("B", {"b.txt": "b\n"}), branches=("1.x",))
    edit(path, branch="2.x")
    with pytest.raises(UsageError, match=r"which is not on 2\.x"):
        publish(project, path)


def test_a_folder_makes_us_read_no_other_file(project, tested, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("private")
    edit(tested[0], logs=[str(secret)])
    assert project.backport("publish", tested[0], "--report-dir", tmp_path / "out").code == 0
    assert not (tmp_path / "out/logs").exists()
    (tested[1] / "report.json").unlink()
    (tested[1] / "report.json").symlink_to(secret)
    with pytest.raises(UsageError, match="has no file"):
        publish(project, *tested)


def test_a_damaged_bundle_is_named(project, tested, tmp_path):
    bundle = tested[0] / folder.BUNDLE
    project.git("bundle", "verify", str(bundle))
    bundle.write_bytes(bundle.read_bytes()[:-150])
    project.git("clone", "-q", f"file://{project.remote}", str(tmp_path / "other"))
    run = project.backport("publish", tested[0], cwd=tmp_path / "other")
    assert run.code == 2 and "commits.bundle" in run.err


def test_a_report_in_an_outsiders_pull_request_is_not_evidence(project, github, tested, tmp_path):
    forged = folder.load(verified(project, tested[0], tmp_path / "npu", "npu")).targets[0]
    project.git("push", "-q", "origin", f"{forged.head}:refs/heads/theirs")
    github.add_pull("Mine", "2.x", "theirs", body=body.compose(to_results(forged)))
    [target] = publish(project, *tested, expected=["npu"]).targets
    assert (target.status, github.statuses[-1][1]) == ("needs-review", "pending")


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ("Permission to acme/kernels.git denied", "contents: write"),
        ("refusing to allow a GitHub App to create or update workflow x", "`workflows` permission"),
        ("GH013: Repository rule violations found", "protection rule"),
    ],
)
def test_a_refused_push_names_the_permission_and_is_retried_as_it_is(
    project, tested, tmp_path, refusal, advice
):
    hook = project.remote / "hooks/pre-receive"
    hook.write_text(f"#!/bin/sh\necho '{refusal}' >&2\nexit 1\n")
    hook.chmod(0o755)
    run = project.backport("publish", *tested, "--json", "--report-dir", tmp_path / "kept")
    assert (run.code, run.target["status"]) == (4, "ready")
    assert advice in run.target["error"]
    hook.unlink()
    shutil.rmtree(tested[1])
    [target] = publish(project, tmp_path / "kept").targets
    assert (target.exit_code, target.head, results(target)) == (
        0,
        run.target["head"],
        {"cpu": "passed"},
    )


def test_one_refused_target_does_not_stop_the_other(project, tmp_path):
    project.fork(branch="1.x")
    sha = project.commit("Fix", {"a.txt": "a\n"})
    hook = project.remote / "hooks/update"
    hook.write_text('#!/bin/sh\ncase "$1" in */1.x/*) exit 1;; esac\n')
    hook.chmod(0o755)
    report = publish(project, picked(project, tmp_path / "p", sha, branches=("1.x", "2.x")))
    assert [(t.branch, t.exit_code) for t in report.targets] == [("1.x", 4), ("2.x", 0)]
    assert f"backport/2.x/{sha[:9]}" in branches(project)

"""Clones that lack something, and remotes that fail."""

import pytest

from tests.pick.maintainer import printed, snapshot


@pytest.mark.parametrize(
    "options",
    ["--depth=1", "--depth=1 --no-single-branch", "--single-branch -b 2.x", "--filter=blob:none"],
)
def test_a_partial_clone_fetches_what_it_needs(me, options):
    me.git("config", "uploadpack.allowFilter", "true", cwd=me.remote)
    me.change(20, "twenty", on="2.x")
    me.change(25, "more", on="2.x")
    sha = me.change(3, "three")
    me.change(5, "later", path="other.txt")
    expected = me.pick(sha, "--dry-run").target["tree"]
    clone = me.clone("second", *options.split())
    config = (clone.root / ".git/config").read_text()
    run = clone.pick(sha[:8])
    assert (run.code, run.target["tree"]) == (0, expected)
    assert me.pushed()
    assert not (clone.root / ".git/shallow").exists()
    assert (clone.root / ".git/config").read_text() == config


def test_a_dry_run_in_a_shallow_clone_names_the_cause_and_the_cure(me):
    sha = me.change(3, "three")
    clone = me.clone("second", "--depth=1")
    before = snapshot(clone.root)
    run = clone.pick(sha, "--dry-run")
    assert run.code == 4 and "shallow" in run.err
    assert snapshot(clone.root) == before
    assert clone.paste(printed(run.err, "git fetch")).code == 0
    assert clone.pick(sha, "--dry-run").target["status"] == "ready"


def test_the_backport_starts_from_the_remotes_current_tip(me):
    stale = me.clone("stale")
    stale.git("branch", "2.x", "origin/2.x")
    tip = me.change(20, "twenty", on="2.x")
    me.change(3, "three")
    sha = me.change(13, "thirteen")
    target = stale.pick("origin/master~1..origin/master").target
    assert [commit["source"] for commit in target["commits"]] == [sha]
    assert stale.git("rev-parse", target["head"] + "^") == tip
    assert stale.git("rev-parse", "2.x") != tip


def test_commits_on_other_branches_and_tags_are_found_on_the_remote(me):
    stale = me.clone("stale")
    me.fork(branch="topic")
    sha = me.change(3, "three", on="topic")
    tagged = me.change(13, "thirteen")
    me.git("tag", "-a", "-m", "Release", "v3.0")
    me.git("push", "-q", "origin", "v3.0")
    for revision, source in [("v3.0", tagged), (f"{sha[:8]}^..{sha[:8]}", sha)]:
        target = stale.pick(revision, "--dry-run").target
        assert [commit["source"] for commit in target["commits"]] == [source]
    assert stale.git("tag") == ""


def test_a_failing_fetch_shows_gits_reason(me):
    sha = me.change(3, "three")
    me.remote.rename(me.remote.with_name("moved.git"))
    run = me.pick(sha, "-b", "2.x")
    assert run.code == 4
    assert "does not appear to be a git repository" in run.json["error"]
    assert "no branch" not in run.err


def test_a_remote_that_lists_a_branch_but_cannot_send_it_fails_that_target_only(me):
    me.fork(branch="1.x")
    sha = me.change(3, "three")
    stale = me.clone("stale")
    blob = me.git("rev-parse", me.change(20, "twenty", on="1.x") + ":notes.txt")
    (me.remote / "objects" / blob[:2] / blob[2:]).unlink()
    run = stale.pick(sha, "-b", "1.x", "-b", "2.x", "--no-push")
    assert run.code == 4
    assert "could not fetch from origin" in run.target["error"] and blob in run.target["error"]
    assert run.json["targets"][1]["status"] == "ready"


def test_a_repository_without_a_remote_can_pick_locally(me):
    sha = me.change(3, "three")
    me.git("remote", "remove", "origin")
    assert "--no-push" in me.pick(sha).target["error"]
    assert me.pick(sha, "--no-push").target["status"] == "ready"


def test_of_several_remotes_the_config_names_one(me):
    sha = me.change(3, "three")
    me.git("remote", "rename", "origin", "upstream")
    me.git("remote", "add", "fork", "/nowhere")
    assert "one of: fork, upstream" in me.pick(sha).err
    me.write({".backport.toml": 'remote = "upstream"'})
    assert me.pick(sha).code == 0 and me.pushed()


def test_a_bare_clone_can_pause_and_continue(me):
    sha = me.conflicting_change()
    bare = me.clone("bare.git", "--bare")
    worktree = bare.pause(sha)
    bare.git("checkout", "-q", "--theirs", "notes.txt", cwd=worktree)
    assert bare.resume(cwd=worktree).code == 0
    assert me.pushed() and bare.paused() == []

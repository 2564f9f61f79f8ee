"""Where the branch goes, the pre-push hook, and Git LFS."""

import hashlib
import os

import pytest

from tests.forge import tools
from tests.pick.maintainer import Maintainer, resolve


@pytest.fixture
def fork(me):
    path = me.remote.with_name("fork.git")
    me.git("clone", "-q", "--bare", me.remote, path)
    me.git("remote", "add", "mine", path.as_uri())
    return Maintainer(me.root, path)


@pytest.mark.parametrize("way", ["flag", "default", "branch", "pushurl", "rewritten"])
def test_a_branch_is_pushed_and_replaced_where_git_would_push_it(me, fork, way):
    sha = me.change(3, "three")
    branch, flags = f"backport/2.x/{sha[:9]}", ["--push-remote=mine"] * (way == "flag")
    settings = {
        "default": [("remote.pushDefault", "mine")],
        "branch": [("remote.pushDefault", "origin"), (f"branch.{branch}.pushRemote", "mine")],
        "pushurl": [("remote.origin.pushurl", fork.remote)],
        # git rewrites a URL only once.
        "rewritten": [
            (f"url.{fork.remote}.pushInsteadOf", me.remote),
            (f"url.{me.remote}.insteadOf", fork.remote),
        ],
    }
    for setting in settings.get(way, ()):
        me.git("config", *setting)
    first = me.pick(sha, *flags).target["head"]
    assert (fork.pushed(), me.pushed()) == ({branch: first}, {})
    second = me.pick(sha, *flags, "--signoff").target["head"]
    assert second != first and (fork.pushed(), me.pushed()) == ({branch: second}, {})


def test_sync_sees_the_backports_at_the_push_url(me, fork):
    sha = me.change(3, "three")
    me.git("config", "remote.origin.pushurl", fork.remote)
    me.pick(sha)
    me.git("branch", "-D", *fork.pushed())
    assert me.run("sync", "--dry-run", "--json").json["commits"][0]["code"] == "in-pull-request"


def test_a_paused_pick_remembers_its_push_remote(me, fork):
    resolve(me.pause(me.conflicting_change(), "--push-remote", "mine") / "notes.txt")
    assert me.resume().code == 0
    assert fork.pushed() and not me.pushed()


def test_a_push_default_that_this_clone_lacks_is_passed_over(me):
    sha = me.change(3, "three")
    me.git("config", "--global", "remote.pushDefault", "mine")
    assert me.pick(sha).code == 0 and me.pushed()


def test_the_pre_push_hooks_output_is_shown(me):
    sha = me.change(3, "three")
    hook = me.root / ".git/hooks/pre-push"
    me.write({hook: "#!/bin/sh\necho 'To fix it, run make'\necho denied >&2\nexit ${CODE:-0}\n"})
    hook.chmod(0o755)
    error = me.pick(sha, env={"CODE": "1"}).target["error"]
    assert "pre-push hook stopped" in error and ":\nTo fix it, run make\ndenied\n" in error
    assert "permission" not in error and not me.pushed()
    refusal = me.refuse_pushes()
    assert "origin refused" in me.pick(sha).target["error"]
    refusal.unlink()
    run = me.run("pick", sha, "--no-build")
    assert "To fix it, run make\ndenied\n" in run.err and "Done" not in run.err and me.pushed()


def lfs_files(remote):
    return {path.name for path in remote.glob("lfs/objects/*/*/*")}


@pytest.mark.slow
def test_lfs_files_that_the_clone_lacks_reach_the_remote_or_a_fork(me, fork, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(tools.program("git-lfs")), prepend=os.pathsep)
    me.git("lfs", "install")
    me.git("remote", "set-url", "origin", me.remote.as_uri())
    me.fork({".gitattributes": "*.pt filter=lfs diff=lfs merge=lfs -text\n"})
    clone = me.clone("second")
    clone.git("lfs", "install")
    clone.git("remote", "add", "mine", fork.remote.as_uri())
    me.commit("Add the release's weights", {"release.pt": b"\0release"}, on="2.x")
    me.commit("Add other weights", {"other.pt": b"\0other"})
    sha, lost = (me.commit("Add", {f"{name}.pt": name}) for name in ("picked", "lost"))
    picked, lost_id = (hashlib.sha256(name).hexdigest() for name in (b"picked", b"lost"))

    assert clone.pick(sha).target["error"] is None and me.pushed()
    assert clone.pick(sha, "--push-remote=mine").target["error"] is None and fork.pushed()
    assert lfs_files(fork.remote) == lfs_files(clone.root / ".git") == {picked}

    next(me.remote.glob(f"lfs/objects/*/*/{lost_id}")).unlink()
    assert "could not fetch lost.pt" in clone.pick(lost, "--push-remote=mine").target["error"]
    assert "pre-push hook stopped" in clone.pick(lost).target["error"]
    assert len(me.pushed()) == len(fork.pushed()) == 1

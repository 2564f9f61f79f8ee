"""`pick --skip`, and conflicts between a file and a folder or symlink."""

import re

import pytest

from tests.pick.maintainer import printed, resolve


def outcomes(run):
    return [commit["outcome"] for commit in run.target["commits"]]


def test_skip_leaves_a_commit_out_and_goes_on_to_the_next_conflict(me):
    picks = [
        me.conflicting_change(5),
        me.conflicting_change(20),
        me.change(3, "3", path="other.txt"),
    ]
    worktree = me.pause(*picks)
    resolve(worktree / "notes.txt", "half done")
    assert outcomes(me.run("pick", "--skip", "--json")) == ["dropped", "conflict", "pending"]
    resolve(worktree / "notes.txt", "master's wording of 20")
    done = me.resume()
    assert (done.target["status"], outcomes(done)) == (
        "needs-review",
        ["dropped", "adapted", "picked"],
    )
    assert (done.target["hunks"][0]["rule"], len(me.log(done.target["head"]))) == ("skip", 2)
    assert "half done" not in me.read(done.target["head"], "notes.txt")
    assert me.is_tidy()
    again = me.clone("other").pick(*picks, "-b", "2.x").target
    assert (again["head"], again["hunks"]) == (done.target["head"], done.target["hunks"])


def test_skipping_the_only_commit_opens_nothing(me):
    me.pause(me.conflicting_change())
    run = me.run("pick", "--skip", "--json")
    assert (run.code, run.target["codes"][0], me.pushed()) == (0, "all-dropped", {})
    assert me.is_tidy()


def test_a_skip_is_remembered_when_the_push_is_refused(me):
    me.pause(me.conflicting_change(), me.change(3, "3", path="other.txt"))
    hook = me.refuse_pushes()
    assert me.run("pick", "--skip").code == 4
    hook.unlink()
    assert outcomes(me.resume()) == ["dropped", "picked"]
    assert me.is_tidy()


@pytest.mark.parametrize("flags", [["--abort"], ["--continue"], ["master"], []])
def test_skip_needs_a_pause_and_nothing_else(me, flags):
    assert me.run("pick", "--skip", *flags).code == 2


def add(me, kind, on):
    me.git("switch", "-q", on)
    if kind == "symlink":
        (me.root / "d").symlink_to("notes.txt")
    return me.commit(
        f"Add a {kind}", {"folder": {"d/f": "1\n"}, "file": {"d": "2\n"}}.get(kind), on
    )


@pytest.mark.parametrize(
    ("ours", "theirs", "choice"),
    [
        ("folder", "file", "To take"),
        ("file", "folder", "To keep"),
        ("symlink", "file", "To take"),
        ("file", "symlink", "To keep"),
    ],
)
def test_a_conflict_of_kinds_is_named_and_its_commands_work(me, ours, theirs, choice):
    release = add(me, ours, "2.x")
    me.write({"more.txt": "1\n"})
    sha = add(me, theirs, "master")
    [file] = me.pick(sha).target["conflict"]["files"]
    words = f"is a {ours} on 2.x and a {theirs} in the pick"
    assert file["path"] == "d" and words in file["reason"]
    refused = me.run("pick", "--continue")
    assert refused.code == 3 and words in refused.err
    assert not re.search("~[0-9a-f]{7}", refused.err)
    assert me.paste(printed(refused.err.partition(choice)[2], "git -C")).code == 0
    head = me.resume().target["head"]
    wanted = sha if choice == "To take" else release
    assert me.git("ls-tree", head, "d", "d~picked", "d~target") == me.git("ls-tree", wanted, "d")

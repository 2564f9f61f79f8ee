"""Clones without blobs or trees fetch in few requests, and do without what they cannot get."""

import pytest

from tests.pick.maintainer import lines


def partial(me, kind="blob:none"):
    me.git("config", "uploadpack.allowFilter", "true", cwd=me.remote)
    return me.clone(kind.replace(":", "-"), f"--filter={kind}", "--no-checkout")


def lacks(clone, blob):
    return f"?{blob}" in clone.git("rev-list", "--objects", "--all", "--missing=print")


def renamed_beside(me, large):
    """The release branch renames and edits the pick's file, and adds the file `large`."""
    files = {"notes.txt": None, "renamed.txt": lines(n20="twenty"), large: b"\0" * 99}
    me.commit("Rename", files, on="2.x")
    return me.change(3, "three"), me.git("rev-parse", f"2.x:{large}")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_the_results_are_those_of_a_full_clone_after_few_fetches(me, tmp_path, kind):
    me.change(30, "thirty", on="2.x")
    shas = [me.change(number, f"new {number}") for number in range(1, 9)]
    for command in (["missing"], ["sync", "--dry-run"], ["pick", f"{shas[0]}^..", "--dry-run"]):
        clone, trace = partial(me, kind), tmp_path / f"{command[0]}.trace"
        env = {"GIT_COMMITTER_DATE": "@1800000000 +0000", "BACKPORT_CACHE_DIR": f"{trace}.1"}
        expected = me.run(*command, "--json", env=env).json
        env |= {"GIT_TRACE": str(trace), "BACKPORT_CACHE_DIR": f"{trace}.2"}
        assert clone.run(*command, "--json", env=env).json == expected
        assert 0 < trace.read_text().count("built-in: git fetch") <= 5, command
        clone.root.rename(tmp_path / command[0])


def test_an_unrelated_binary_file_is_not_fetched(me):
    sha, blob = renamed_beside(me, "weights.pt")
    me.commit("Add other weights", {"more.pt": b"\0more"})
    clone = partial(me)
    target = clone.pick(sha, "--dry-run").target
    assert (target["status"], target["tree"]) == ("ready", me.pick(sha, "--dry-run").target["tree"])
    assert len(clone.run("missing", "--json").json["commits"]) == 2
    assert lacks(clone, blob) and lacks(clone, me.git("rev-parse", "master:more.pt"))


def test_a_file_that_cannot_be_fetched_is_a_reason_for_review(me):
    sha, blob = renamed_beside(me, "table.dat")
    expected = me.pick(sha, "--dry-run").target["tree"]
    clone = partial(me)
    (me.remote / "objects" / blob[:2] / blob[2:]).unlink()
    target = clone.pick(sha, "--dry-run").target
    assert (target["status"], target["tree"]) == ("needs-review", expected)
    assert target["codes"] == ["comparison-incomplete"] and "table.dat" in target["reasons"][0]
    for command in (["missing"], ["missing"], ["sync", "--dry-run"]):
        assert "table.dat" in clone.run(*command, "--json").json["notes"][-1]


def test_a_picked_file_that_cannot_be_fetched_is_named(me):
    sha = me.change(3, "three")
    clone = partial(me)
    me.remote.rename(me.remote.with_name("moved.git"))
    error = clone.pick(
        sha, "-b", f"{me.git('rev-parse', '2.x')}", "--from", sha, "--dry-run"
    ).target
    assert "Your clone lacks notes.txt" in error["error"] and "your network" in error["error"]

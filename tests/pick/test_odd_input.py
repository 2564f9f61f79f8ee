"""Names, line endings and git settings that must not change the result."""

import os
from pathlib import Path

import pytest

from tests.pick.maintainer import Maintainer, lines, printed, resolve
from tests.support.project import Project

ODD_PATHS = [
    "with space/résumé 算子.txt",
    "-rf",
    "$(touch pwned) `x`|'q\".txt",
    ":(top)[a]*.txt",
    "new\nline\t.txt",
    os.fsdecode(b"latin-\xe9.txt"),
]
TASTES = [
    *("color.ui=always", "diff.noprefix=true", "diff.external=false", "diff.context=9"),
    *("diff.autoRefreshIndex=false", "status.showUntrackedFiles=no", "log.showSignature=true"),
    *("i18n.logOutputEncoding=UTF-16", "core.abbrev=4", "core.splitIndex=true"),
    *("fetch.prune=true", "push.default=nothing"),
]


def test_odd_paths_are_picked_and_resolved(me):
    me.fork(dict.fromkeys(ODD_PATHS, lines()))
    me.commit("Theirs", dict.fromkeys(ODD_PATHS, lines(n10="theirs")), on="2.x")
    clean = me.commit("Clean", dict.fromkeys(ODD_PATHS, lines(n3="three")))
    conflicting = me.commit("Ours", dict.fromkeys(ODD_PATHS, lines(n3="three", n10="ours")))
    worktree = me.pause(clean, conflicting)
    assert me.run("status").out.count("conflicted: ") == len(ODD_PATHS)
    for path in ODD_PATHS:
        resolve(worktree / path, "ours")
    assert me.resume().target["tree"] == me.git("rev-parse", "master^{tree}")


@pytest.mark.parametrize("path", ODD_PATHS[1:4])
def test_a_binary_conflict_is_resolved_by_the_printed_command(me, path):
    me.fork({path: b"\0base"})
    me.commit("Theirs", {path: b"\0theirs"}, on="2.x")
    me.pause(me.commit("Ours", {path: b"\0ours", "new.txt": "new\n"}))
    run = me.resume()
    assert run.code == 3 and f"{path} is not resolved" in run.err
    assert me.paste(printed(run.err, "git -C")).code == 0
    assert me.read(me.resume().target["head"], path) == "\0theirs"
    assert not (me.root / "pwned").exists()


@pytest.mark.parametrize("branch", ["-2.x", "r$(touch${IFS}pwned)`x`|'&;é"])
def test_odd_branches_and_folders_stay_text(home, tmp_path, branch):
    me = Maintainer.start(Project.create(tmp_path / "it's a $(folder) é"))
    sha = me.conflicting_change()
    me.git("push", "-q", "origin", f"2.x:refs/heads/{branch}")
    dry = me.run("pick", sha, "-b", branch, "--dry-run")
    paused = me.paste(printed(dry.out, "backport pick") + " --no-build")
    assert paused.code == 3, paused.err
    done = me.paste(
        printed(paused.out, "cd "),
        "git checkout --theirs notes.txt",
        printed(paused.out, "backport pick --continue"),
    )
    assert (done.code, list(me.pushed())) == (0, [f"backport/{branch}/{sha[:9]}"])
    assert not list(tmp_path.rglob("pwned"))


def test_a_revision_is_never_taken_for_an_option(me):
    for text in ("--all", "--output=pwned", "--upload-pack=touch pwned"):
        assert me.pick("--", text).code == 2
        assert me.pick("master", f"--branch={text}").code == 2
        assert me.pick("master", f"--from={text}").code == 2
    assert not (me.root / "pwned").exists()


@pytest.mark.parametrize(
    ("stored", "autocrlf"), [("\r\n", "false"), ("\r\n", "true"), ("\n", "true")], ids=repr
)
def test_line_endings_stay_as_they_are_stored(me, stored, autocrlf):
    me.fork({"notes.txt": lines().replace("\n", stored)})
    shas = me.change(3, "three"), me.conflicting_change()
    me.git("config", "core.autocrlf", autocrlf)
    resolve(me.pause(*shas) / "notes.txt", "both")
    content = me.read(me.resume().target["head"], "notes.txt") + "\n"
    assert content == lines(n3="three", n10="both").replace("\n", stored)


def test_a_file_that_git_always_shows_as_modified_does_not_block_continuing(me):
    me.fork({"old.bat": "echo\r\n"})
    sha = me.conflicting_change()
    (me.root / ".git/info").mkdir(exist_ok=True)
    (me.root / ".git/info/attributes").write_text("*.bat text\n")
    worktree = me.pause(sha)
    os.utime(worktree / "old.bat", (0, 0))
    assert "M old.bat" in me.git("status", "--short", cwd=worktree)
    resolve(worktree / "notes.txt")
    assert me.read(me.resume().target["head"], "old.bat") == "echo\r"


def test_the_users_language_and_tastes_change_nothing(me):
    shas = me.change(3, "three"), me.conflicting_change()
    expected = me.pick(*shas, "--dry-run").target["hunks"]
    me.git("sparse-checkout", "set", "--no-cone", "/sub")
    for setting in TASTES:
        me.git("config", *setting.split("="))
    hook = me.root / ".git/hooks/post-checkout"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    env = {"LANGUAGE": "de", "LC_ALL": "C.UTF-8", "GIT_DIFF_OPTS": "-u5", "GIT_GLOB_PATHSPECS": "1"}
    paused = me.pick(*shas, env=env).target
    assert paused["hunks"] == expected
    resolve(Path(paused["conflict"]["worktree"], "notes.txt"))
    refusal = me.refuse_pushes()
    assert "write permission" in me.resume(env=env).target["error"]
    refusal.unlink()
    assert me.resume(env=env).code == 0


def test_a_sha256_repository_works(home, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    me = Maintainer.start(Project.create(tmp_path))
    resolve(me.pause(me.change(3, "three"), me.conflicting_change()) / "notes.txt")
    assert len(me.resume().target["head"]) == 64

"""The same command again, with a branch that is already there."""

import subprocess
from pathlib import Path

import pytest

from tests.pick.maintainer import lines, resolve

LATER = {"GIT_COMMITTER_DATE": "@1900000000 +0000"}


def work_on(me, branch, *commit_options, files=None, push=True):
    me.git("switch", "-q", branch)
    me.write(files or {})
    me.git("commit", "-qa", *commit_options)
    me.git("switch", "-q", "master")
    if push:
        me.git("push", "-qf", "origin", branch)
    return me.git("rev-parse", branch)


def test_a_rerun_reuses_the_branch_and_the_pull_request(me):
    sha = me.change(3, "three")
    first = me.pick(sha, "--signoff").target
    assert me.pick(sha, "--signoff", env=LATER).target == first
    assert me.clone("colleague").pick(sha, env=LATER).target["head"] == first["head"]
    assert len(list(Path(first["pull_request"]).parent.iterdir())) == 1


def test_a_rerun_follows_a_target_that_moved(me):
    sha = me.change(3, "three")
    me.pick(sha)
    tip = me.change(20, "twenty", on="2.x")
    target = me.pick(sha).target
    assert me.git("rev-parse", target["head"] + "^") == tip
    assert me.pushed() == {target["head_branch"]: target["head"]}


def test_a_rerun_pauses_when_the_target_moved_into_a_conflict(me):
    sha = me.change(3, "three")
    me.pick(sha)
    tip = me.change(3, "otherwise", on="2.x")
    resolve(me.pause(sha) / "notes.txt")
    target = me.resume().target
    assert (target["base"], list(me.pushed().values())) == (tip, [target["head"]])


def test_a_rerun_can_squash_what_it_made(me):
    shas = me.change(3, "three"), me.change(13, "thirteen")
    me.pick(*shas)
    head = me.pick(*shas, "--squash").target["head"]
    assert (len(me.log(head)), list(me.pushed().values())) == (1, [head])


def test_a_signed_tip_keeps_its_record_and_is_replaced_by_a_rerun(me, tmp_path):
    shas = me.change(3, "three"), me.change(13, "thirteen")
    key, signers = tmp_path / "key", tmp_path / "signers"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text("maintainer@example.invalid " + key.with_suffix(".pub").read_text())
    me.git("config", "commit.gpgSign", "true")
    me.git("config", "gpg.format", "ssh")
    me.git("config", "user.signingKey", key)
    me.git("config", "gpg.ssh.allowedSignersFile", signers)

    # A tip that was taken for a person's work would be kept, with its number of commits.
    for flags, commits in ([], 2), (["--squash", "--signoff"], 1), ([], 2):
        target = me.pick(*shas, *flags).target
        head = target["head"]
        assert me.log(head, "%G?") == ["G"] * commits
        headers = me.git("cat-file", "commit", head).partition("\n\n")[0]
        assert headers.count("\nbackport {") == 1
        assert me.pushed() == {target["head_branch"]: head}


def test_a_rerun_after_the_merge_has_nothing_to_do(me):
    sha = me.change(3, "three")
    me.git("push", "-q", "origin", me.pick(sha).target["head"] + ":2.x")
    run = me.pick(sha)
    assert (run.code, run.target["status"]) == (0, "already-present")


@pytest.mark.parametrize(
    ("options", "files"),
    [
        (["-m", "A follow-up"], {"other.txt": lines(n1="mine")}),
        (["--amend", "--no-edit"], {"other.txt": lines(n1="mine")}),
        (["--amend", "--no-edit", "--trailer", "Tested-by: 李"], None),
        (["--amend", "--no-edit", "--author", "B <b@example.invalid>"], None),
    ],
    ids=["added", "amended", "reworded", "credited"],
)
def test_a_persons_commits_are_never_overwritten(me, options, files):
    sha = me.change(3, "three")
    branch = me.pick(sha).target["head_branch"]
    theirs = work_on(me.clone("colleague"), branch, *options, files=files)
    me.change(20, "twenty", on="2.x")
    run = me.pick(sha)
    assert (run.code, run.target["head"], me.pushed()) == (0, theirs, {branch: theirs})
    assert run.target["status"] == ("needs-review" if files else "ready")


def test_a_follow_up_that_undoes_the_pick_fails(me):
    sha = me.change(3, "three")
    branch = me.pick(sha).target["head_branch"]
    theirs = work_on(me, branch, "-m", "Oops", files={"notes.txt": lines(n25="else")})
    run = me.pick(sha)
    assert (run.code, me.pushed()) == (1, {branch: theirs})
    assert [hunk["fate"] for hunk in run.target["hunks"]] == ["lost"]


def test_local_work_is_pushed_unless_the_remote_has_other_work(me):
    sha = me.change(3, "three")
    branch = me.pick(sha).target["head_branch"]
    mine = work_on(me, branch, "-m", "Mine", files={"other.txt": "mine\n"}, push=False)
    assert me.pick(sha).code == 0 and me.pushed() == {branch: mine}

    theirs = work_on(me.clone("colleague"), branch, "-m", "Theirs", files={"other.txt": "too\n"})
    mine = work_on(me, branch, "-m", "More", files={"other.txt": "more\n"}, push=False)
    run = me.pick(sha)
    assert run.code == 4 and "different work" in run.target["error"]
    assert (me.git("rev-parse", branch), me.pushed()) == (mine, {branch: theirs})


def test_a_checked_out_backport_branch_is_not_moved(me):
    sha = me.change(3, "three")
    first = me.pick(sha).target
    me.change(20, "twenty", on="2.x")
    me.git("switch", "-q", first["head_branch"])
    second = me.pick(sha).target
    assert list(me.pushed().values()) == [second["head"]] != [first["head"]]
    assert (me.git("rev-parse", "HEAD"), me.git("status", "--porcelain")) == (first["head"], "")
    assert "could not be set" in second["notes"][-1]


@pytest.mark.parametrize("flags", [[], ["--squash"]], ids=str)
@pytest.mark.parametrize("side", ["--ours", "--theirs"])
def test_a_conflict_is_resolved_once(me, side, flags):
    shas = me.change(3, "three"), me.conflicting_change(), me.change(3, "more", path="other.txt")
    me.git("checkout", "-q", side, "notes.txt", cwd=me.pause(*shas, *flags))
    first = me.resume().target
    me.change(20, "twenty", on="2.x")
    again = me.clone("colleague").pick(*shas, *flags).target
    for key in ("status", "head", "base", "commits", "hunks"):
        assert again[key] == first[key]


def test_a_refused_push_keeps_the_commits_for_the_retry(me):
    sha = me.change(3, "three")
    hook = me.refuse_pushes()
    run = me.pick(sha)
    assert (run.code, run.target["pull_request"]) == (4, None)
    assert "write permission" in run.target["error"]
    hook.unlink()
    retry = me.pick(sha, env=LATER)
    assert (retry.code, list(me.pushed().values())) == (0, [run.target["head"]])


@pytest.mark.parametrize("retry", ["continue", "pick"])
def test_a_refused_push_keeps_a_resolution(me, retry):
    sha = me.conflicting_change()
    resolve(me.pause(sha) / "notes.txt")
    hook = me.refuse_pushes()
    refused = me.resume()
    assert refused.code == 4
    hook.unlink()
    run = me.resume(env=LATER) if retry == "continue" else me.pick(sha, env=LATER)
    assert (run.code, list(me.pushed().values())) == (0, [refused.target["head"]])
    assert me.is_tidy()


def test_when_a_colleague_finishes_first_my_work_is_kept(me):
    sha = me.conflicting_change()
    mine = me.pause(sha) / "notes.txt"
    resolve(mine, "my way")
    colleague = me.clone("colleague")
    resolve(colleague.pause(sha) / "notes.txt", "their way")
    theirs = colleague.resume().target["head"]
    target = me.resume().target
    assert list(me.pushed().values()) == [theirs] == [target["head"]]
    assert "not in this backport" in target["notes"][-1] and "my way" in mine.read_text()


@pytest.mark.parametrize("where", ["here", "in another clone"])
def test_a_rerun_without_a_flag_leaves_out_what_the_flag_added(me, where):
    sha = me.change(3, "three")
    me.change(3, "four", message="Fix the third line")
    assert len(me.pick(sha, "--with-fixes").target["commits"]) == 2
    target = (me if where == "here" else me.clone("colleague")).pick(sha).target
    assert list(me.pushed().values()) == [target["head"]]
    assert me.git("log", "--format=%s", f"2.x..{target['head']}", cwd=me.remote) == "Say three"
    assert [fix["picked"] for fix in target["fixes"]] == [False] and not target["extra_changes"]


def test_a_rerun_with_another_mainline_picks_again(me):
    me.git("branch", "side")
    me.commit("Side", {"side.txt": "s\n"}, on="side")
    me.commit("Main", {"main.txt": "m\n"})
    me.git("merge", "-q", "--no-ff", "-m", "Merge", "side")
    me.git("push", "-q", "origin", "master")
    heads = [me.pick("master", "-m", parent).target["head"] for parent in (2, 1)]
    assert [me.git("diff", "--name-only", "2.x", head) for head in heads] == [
        "main.txt",
        "side.txt",
    ]
    assert list(me.pushed().values()) == heads[1:]


def test_a_resolved_branch_is_reported_with_the_commits_that_it_was_made_of(me):
    sha = me.conflicting_change()
    fix = me.change(10, "a better wording", message="Fix the wording")
    me.git("checkout", "-q", "--theirs", "notes.txt", cwd=me.pause(sha, "--with-fixes"))
    first = me.resume().target
    again = me.clone("colleague").pick(sha).target
    assert (again["head"], again["commits"]) == (first["head"], first["commits"])
    assert [(each["sha"], each["picked"]) for each in again["fixes"]] == [(fix, True)]


def test_dropping_our_last_commit_is_a_persons_work(me):
    shas = me.change(3, "three"), me.change(13, "thirteen")
    target = me.pick(*shas).target
    theirs = me.git("rev-parse", target["head"] + "^")
    me.git("push", "-qf", "origin", f"{theirs}:{target['head_branch']}")
    assert (me.pick(*shas).target["head"], list(me.pushed().values())) == (theirs, [theirs])


def test_another_backport_on_top_of_ours_is_a_persons_work(me):
    first, second = me.change(3, "three"), me.change(13, "thirteen")
    branch = me.pick(first).target["head_branch"]
    stacked = me.pick(second, "-b", branch, "--no-push").target["head"]
    me.git("push", "-q", "origin", f"{stacked}:{branch}")
    assert me.pick(first, "-b", "2.x").target["head"] == stacked == me.pushed()[branch]

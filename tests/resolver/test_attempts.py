"""Scripted resolvers that are good, wrong at first, hanging or crashing."""

import re
import shutil
from pathlib import Path

import psutil
import pytest

from backport import cache
from tests.pick.maintainer import edit, resolve
from tests.resolver.scripted import GOOD, UNDEFINED, configure, fates, write

MEND = write("lib/m.py", GOOD)
WRONG = write("lib/m.py", UNDEFINED)


def test_a_good_answer_needs_review_and_names_its_maker(me, fix, script):
    run = me.pick(fix, "--resolver", script(MEND))
    target = run.target
    assert (run.code, target["status"], target["codes"][0]) == (0, "needs-review", "resolver-used")
    assert fates(run) == [("lib/m.py", "adapted", "resolver")]
    assert me.read(target["head"], "lib/m.py") == GOOD.strip()
    assert me.message(target["head"]).endswith(b"Resolved-by: mend (backport --resolver)\n")
    assert "The resolver `mend` wrote part of" in Path(target["pull_request"]).read_text()[:600]
    assert me.is_tidy()
    [task] = script.tasks
    for part in (
        "It was negative.",
        "it is a fix",
        "||||||| base\n    return x + 1",
        "Return a float",
    ):
        assert part in task


def test_the_sources_own_lines_need_review_too_even_in_an_audit(me, script):
    me.change(9, "nine")
    sha = me.change(10, "ten")
    mend = "sed -i -e '/^<<<<<<</,/^=======/d' -e '/^>>>>>>>/d' -e 's/^nine/line 9/' \"$@\""
    target = me.pick(sha, "--resolver", script(mend)).target
    assert (target["status"], target["hunks"][0]["review"]) == ("needs-review", True)
    assert re.search(r"lacks\n\n.*\n\n- \w+ Say nine", script.tasks[0])
    audit = me.run("audit", f"2.x..{target['head']}", "--json").target
    assert (audit["status"], audit["codes"]) == ("needs-review", ["resolver-used"])


def test_what_was_wrong_goes_into_the_next_task(me, fix, script):
    command = script("true", "git checkout --ours lib/m.py", WRONG, MEND)
    configure(me, "[resolver]\nattempts = 4\n")
    assert me.pick(fix, "--resolver", command).target["status"] == "needs-review"
    problems = [task.partition("## Rules")[0] for task in script.tasks]
    assert "lib/m.py:2 still has a conflict marker" in problems[1]
    assert "is lost" in problems[2] and "+    return abs(x + 2)" in problems[2]
    assert "absolute_value" in problems[3]


def test_a_hunk_may_be_left_out_with_a_reason(me, fix, script):
    notes = write("BACKPORT_NOTES.md", "- lib/m.py: floats are never negative here\n")
    run = me.pick(fix, "--resolver", script(f"git checkout --ours lib/m.py; echo 1 > n; {notes}"))
    assert fates(run) == [("lib/m.py", "dropped", "resolver")]
    assert "floats are never negative here" in run.target["hunks"][0]["reason"]
    assert [(e["path"], e["rule"]) for e in run.target["extra_changes"]] == [("n", "resolver")]


def test_when_attempts_run_out_a_person_gets_the_best(me, fix, script):
    command = script("echo '<<<<<<< x' >> lib/m.py", WRONG, write("lib/m.py", "<<<<<<< x\n"))
    run = me.pick(fix, "--resolver", command)
    assert (run.code, len(script.tasks), me.pushed()) == (3, 3, {})
    assert "absolute_value" in "".join(run.target["notes"])
    file = Path(run.target["conflict"]["worktree"], "lib/m.py")
    assert file.read_text() == UNDEFINED
    assert (me.pick(fix, "--resolver", command).code, len(script.tasks)) == (3, 3)
    assert me.resume().target["codes"] == ["check-failed"]
    file.write_text(GOOD)
    done = me.resume()
    assert (done.target["codes"][0], len(script.tasks)) == ("resolver-used", 3)
    assert fates(done) == [("lib/m.py", "adapted", "by-hand")]
    assert me.is_tidy() and me.pushed()


def test_abort_forgets_the_answers(me, fix, script):
    command = script("true", "true", "true", MEND)
    assert me.pick(fix, "--resolver", command).code == 3
    me.run("pick", "--abort")
    assert me.pick(fix, "--resolver", command).code == 0


def test_a_hanging_resolver_is_stopped_with_its_children(me, fix, script):
    configure(me, "[resolver]\ntimeout = 1\nattempts = 1\n")
    pid = script.folder / "pid"
    run = me.pick(fix, "--resolver", f"sleep 600 & echo $! > {pid}; wait")
    assert run.code == 3 and "time limit of 1 s" in "".join(run.target["notes"])
    child = int(pid.read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie"


@pytest.mark.parametrize("crash", ["echo out of credit; kill -SEGV $$", 'rm -rf "$PWD"; exit 1'])
def test_a_crash_counts_as_an_attempt_and_a_rerun_tries_again(me, fix, script, crash):
    configure(me, "[resolver]\nattempts = 2\n")
    command = script(crash, crash, MEND)
    run = me.pick(fix, "--resolver", command)
    assert run.code == 3
    was_killed = r"(?s)(SIGSEGV|code 139).*out of credit"  # A shell may stand between.
    assert re.search(was_killed if "kill" in crash else "could not be read", script.tasks[1])
    assert "<<<<<<<" in Path(run.target["conflict"]["worktree"], "lib/m.py").read_text()
    assert me.pick(fix, "--resolver", command).code == 0
    assert me.is_tidy()


def test_a_resolver_that_is_not_installed_is_named(me, fix):
    run = me.pick(fix, "--resolver", "no-such-resolver --yes")
    assert run.code == 2 and "no-such-resolver" in run.target["error"]


def test_a_rerun_does_not_pay_again_in_any_clone(me, fix, script):
    command = script(f"{MEND}; echo 1 > extra")
    dry = me.pick(fix, "--resolver", command, "--dry-run").target
    first = me.pick(fix, "--resolver", command).target
    assert first["tree"] == dry["tree"]
    shutil.rmtree(cache.root())
    again = me.clone("other").pick(fix, "-b", "2.x", "--resolver", command).target
    me.change(1, "the target moves on", on="2.x")
    later = me.clone("third").pick(fix, "-b", "2.x").target
    for each in (again, later):
        for field in ("head", "hunks", "extra_changes", "codes"):
            assert each[field] == first[field]
    assert len(script.tasks) == 1


def test_a_dry_run_needs_the_flag_and_an_empty_flag_turns_it_off(me, fix, script):
    configure(me, f"[resolver]\ncommand = '{script(MEND)}'\nname = 'Our model'\n")
    assert (me.pick(fix, "--dry-run").code, me.pick(fix, "--resolver=").code) == (3, 3)
    assert not script.tasks
    assert "`Our model`" in me.pick(fix).target["reasons"][0]


def test_a_paused_pick_can_be_handed_over_but_a_persons_work_is_kept(me, fix, script):
    file = me.pause(fix) / "lib/m.py"
    conflicted = file.read_bytes()
    edit(file, 1, "def f(x):  # mine")
    assert me.pick(fix, "--resolver", script(MEND)).code == 3
    assert not script.tasks
    file.write_bytes(conflicted)
    assert fates(me.resume("--resolver", script(MEND))) == [("lib/m.py", "adapted", "resolver")]
    assert me.is_tidy()


@pytest.mark.parametrize("squash", [[], ["--squash"]])
def test_a_series_is_shared_between_the_resolver_and_a_person(me, fix, script, squash):
    second, third = me.conflicting_change(), me.change(3, "three", path="other.txt")
    picks = (fix, second, third, *squash, "--resolver", script(MEND, "exit 1"))
    resolve(me.pause(*picks) / "notes.txt", "master's wording of 10")
    assert "Say three" in script.tasks[0]
    done = me.resume()
    assert [rule for _, _, rule in fates(done)] == ["resolver", "by-hand", None]
    again = me.clone("other").pick(*picks, "-b", "2.x")
    assert (again.target["head"], fates(again)) == (done.target["head"], fates(done))


@pytest.fixture
def broken(me):
    """A commit that applies, but uses a name that only master has."""
    me.fork({"lib/__init__.py": "", "lib/a.py": "OLD = 1\n"})
    me.commit("Rename it", {"lib/a.py": "NEW = 1\n"})
    return me.commit("Use it", {"lib/b.py": "from lib.a import NEW\n\nprint(NEW)\n"})


def test_a_pick_that_applies_but_fails_is_repaired(me, broken, script):
    command = script('sed -i s/NEW/OLD/ "$@"')
    run = me.pick(broken, "--resolver", command)
    assert (run.code, fates(run)) == (0, [("lib/b.py", "adapted", "resolver")])
    assert "## What fails" in script.tasks[0] and "Rename it" in script.tasks[0]
    shutil.rmtree(cache.root())
    assert me.clone("other").pick(broken, "-b", "2.x").target["head"] == run.target["head"]


def test_a_repair_that_fails_is_paused(me, broken, script):
    run = me.pick(broken, "--resolver", script("true"))
    assert (run.code, me.pushed()) == (1, {})
    [pause] = me.paused()
    Path(pause["worktree"], "lib/b.py").write_text("from lib.a import OLD\n\nprint(OLD)\n")
    done = me.resume()
    assert (done.code, fates(done)) == (0, [("lib/b.py", "adapted", "by-hand")])
    assert me.is_tidy()


def test_a_sound_pick_is_not_given_to_the_resolver(me, script):
    run = me.pick(me.change(3, "three"), "--resolver", script("false"))
    assert (run.target["status"], script.tasks) == ("ready", [])


@pytest.mark.parametrize(
    ("first", "turn", "rule", "runs"),
    [
        ("false", "false", "adjacent-lines", 0),
        ("true", "git checkout HEAD notes.txt; sed -i 's/line 10/ten/' notes.txt", "resolver", 1),
        ("true", "false", "adjacent-lines", 1),
    ],
)
def test_it_can_go_before_the_tier_all(me, script, first, turn, rule, runs):
    configure(me, f'resolve = "all"\n[resolver]\nattempts = 1\nbefore-all-rules = {first}\n')
    me.change(9, "nine", on="2.x")
    run = me.pick(me.change(10, "ten"), "--resolver", script(turn))
    assert (run.code, fates(run)[0][2], len(script.tasks)) == (0, rule, runs)


@pytest.mark.parametrize(("turn", "code"), [("true", 3), ("git add logo", 0), ("rm logo", 0)])
def test_a_conflict_without_markers_has_to_be_decided(me, script, turn, code):
    me.fork({"logo": b"\0a"})
    me.commit("Ours", {"logo": b"\0b"}, on="2.x")
    sha = me.commit("Theirs", {"logo": None, "new.txt": "1\n"})
    if turn == "git add logo":
        turn += "; echo 'logo: still in use' > BACKPORT_NOTES.md"
    assert me.pick(sha, "--resolver", script(turn)).code == code

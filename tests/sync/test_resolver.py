from tests.pick.maintainer import resolve
from tests.resolver.scripted import configure
from tests.resolver.test_tools import LOCK
from tests.sync.helpers import groups, outcomes, row, sync


def resolver(tmp_path, edit):
    """Give a resolver that counts its runs."""
    return f"--resolver=echo run >> {tmp_path}/runs; {edit}"


def test_the_resolvers_work_gets_a_pull_request_of_its_own_and_is_paid_for_once(me, tmp_path):
    conflict, blocked = me.conflicting_change(10), me.change(10, "reworded again")
    clean = me.change(20, "twenty")
    flag = resolver(tmp_path, "git checkout -q --theirs notes.txt")
    report = sync(me, "--no-build", flag)
    assert set(outcomes(report).values()) == {"picked"}
    assert groups(report) == [[clean], [conflict, blocked]]
    assert [target["status"] for target in report["targets"]] == ["ready", "needs-review"]
    runs = (tmp_path / "runs").read_text()
    assert row(sync(me, "--no-build", flag), conflict)["code"] == "in-pull-request"
    assert (tmp_path / "runs").read_text() == runs and len(me.pushed()) == 2


def test_a_rerun_finishes_a_pull_request_of_the_resolver_that_was_cut_short(me, tmp_path):
    conflict = me.conflicting_change(10)
    flag = resolver(tmp_path, "git checkout -q --theirs notes.txt")
    me.write({".git/backport/pull-requests": "in the way"})
    assert me.run("sync", "--no-build", flag).code == 4 and len(me.pushed()) == 1
    (me.root / ".git/backport/pull-requests").unlink()
    assert row(sync(me, "--no-build", flag), conflict)["pull_request"].endswith(".md")
    assert (tmp_path / "runs").read_text() == "run\n"


def test_what_the_resolver_does_not_finish_is_paused_for_a_person(me, tmp_path):
    conflict = me.conflicting_change(10)
    left = row(sync(me, "--no-build", resolver(tmp_path, "false")), conflict)
    assert left["outcome"] == "conflict" and not me.pushed()
    resolve(next(me.root.glob(".git/backport/paused/*/notes.txt")))
    assert me.paste(left["command"]).code == 0 and len(me.pushed()) == 1


def test_a_generator_settles_its_files_with_and_without_the_resolver(me, tmp_path):
    me.fork({"deps/a": "", "deps.lock": "a\n"})
    me.commit("Add b", {"deps/b": "b", "deps.lock": "a\tb\n"}, on="2.x")
    configure(me, LOCK)
    me.change(10, "ours", on="2.x")
    me.write({"deps/c": "c", "deps.lock": "a\tc\n"})
    both = me.change(10, "theirs")
    only_generated = me.commit("Add d", {"deps/d": "d", "other.lock": "d\n"})
    me.commit("Lock", {"other.lock": "b\n"}, on="2.x")
    configure(me, LOCK.replace("touch junk", "echo made > other.lock"))
    report = sync(me, "--no-build", resolver(tmp_path, 'git checkout -q --theirs "$@"'))
    assert groups(report) == [[both], [only_generated]]
    rules = [{hunk["rule"] for hunk in each["hunks"]} - {None} for each in report["targets"]]
    assert rules == [{"generator", "resolver"}, {"generator"}]
    assert me.read(report["targets"][0]["head"], "deps.lock") == "a\tb\tc"
    assert (tmp_path / "runs").read_text() == "run\n"

from tests.pick.maintainer import resolve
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


def test_what_the_resolver_does_not_finish_is_paused_for_a_person(me, tmp_path):
    conflict = me.conflicting_change(10)
    left = row(sync(me, "--no-build", resolver(tmp_path, "false")), conflict)
    assert left["outcome"] == "conflict" and not me.pushed()
    resolve(next(me.root.glob(".git/backport/paused/*/notes.txt")))
    assert me.paste(left["command"]).code == 0 and len(me.pushed()) == 1

import json

import pytest

from backport import api
from backport.pipeline.sync import trials
from tests.pick.maintainer import snapshot
from tests.sync.helpers import decline, groups, outcomes, row, sync


@pytest.fixture
def week(me):
    """A commit with each outcome."""
    me.fork({"lib/__init__.py": ""})
    shas = {"conflict": me.conflicting_change(10)}
    shas["after conflict"] = me.change(10, "reworded again")
    shas["clean"] = me.change(20, "`twenty` | @all")
    shas["declined"] = me.commit("Add b", {"lib/b.py": "B = 1\n"})
    shas["after declined"] = me.commit("Add c", {"lib/c.py": "from lib.b import B\n"})
    shas["fix of declined"] = me.commit("Fix b", {"lib/b.py": "B = 2\n"})
    shas["broken"] = me.commit("Add d", {"lib/d.py": "print(nowhere)\n"})
    shas["on top"] = me.change(20, "twenty again")
    decline(me, shas["declined"], "-m", "Too new")
    return shas


def test_a_dry_run_sorts_every_commit_and_changes_nothing(me, week):
    before = snapshot(me.root)
    report = sync(me, "--dry-run")
    assert list(outcomes(report)) == list(week.values())
    assert list(outcomes(report).values()) == [
        *("conflict", "blocked", "picked", "declined"),
        *("blocked", "not-applicable", "failed", "picked"),
    ]
    assert groups(report) == [[week["clean"], week["on top"]]]
    assert row(report, week["after conflict"])["needs"] == [week["conflict"]]
    assert "which was declined" in row(report, week["after declined"])["reason"]
    assert "lib/d.py:1" in row(report, week["broken"])["reason"]
    assert snapshot(me.root) == before and not me.pushed()


def test_the_table_hides_nothing_in_silence_and_its_commands_work(me, week, tmp_path):
    out = me.run("sync", "--no-build", "--report-dir", tmp_path / "report").out
    assert week["declined"][:9] + "  declined" not in out
    assert "Not shown: 1 declined. --all lists them." in out
    assert not me.paused() and list(me.pushed()) == ["backport/2.x/sync"]
    page = (tmp_path / "report/report.md").read_text()
    assert "`@all` | picked" in page
    assert "| declined | Too new |" in page
    report = json.loads((tmp_path / "report/report.json").read_text())
    pasted = me.paste(row(report, week["after declined"])["command"] + " --json")
    assert pasted.target["codes"] == ["fix-left-out"]
    assert any("was declined (Too new)" in note for note in pasted.target["notes"])
    assert me.paste(row(report, week["declined"])["command"]).code == 0
    assert row(sync(me, "--dry-run"), week["declined"])["code"] == "in-pull-request"


def test_a_rerun_tries_nothing_again_and_survives_a_damaged_cache(me, week, home, monkeypatch):
    first, tried, real = sync(me, "--no-build"), [], trials.apply_series
    monkeypatch.setattr(trials, "apply_series", lambda *a, **k: tried.append(a) or real(*a, **k))
    pushed = me.pushed()
    assert sync(me, "--no-build")["commits"] == first["commits"]
    assert not tried and me.pushed() == pushed
    [file] = home.glob(".cache/backport/v1/results/*/results.sqlite")
    file.write_bytes(file.read_bytes().replace(b"conflict", b"applied!"))
    assert sync(me, "--no-build")["commits"] == first["commits"] and tried


def test_a_later_run_keeps_its_earlier_commits_whatever_the_filters(me):
    old, gone = me.change(1, "one"), me.change(5, "five")
    sync(me, "--no-build")
    new = me.change(9, "nine")
    decline(me, gone, "-m", "Second thoughts")
    report = sync(me.clone("colleague"), "--dry-run", "--grep", "nine")
    assert groups(report) == [[old, gone, new]]
    assert groups(sync(me, "--no-build", "--grep", "nine")) == [[old, new]]
    assert me.log(me.pushed()["backport/2.x/sync"]) == ["Say one", "Say nine"]
    decline(me, old, new, "-m", "No")
    assert "close it" in sync(me, "--no-build")["notes"][-1]


def test_a_branch_with_manual_work_is_left_alone(me):
    first = me.change(1, "one")
    sync(me, "--no-build")
    mine = me.commit("Add a note", {"mine.txt": "mine\n"}, on="backport/2.x/sync")
    second = me.change(9, "nine")
    report = sync(me, "--no-build")
    assert row(report, first)["code"] == "in-pull-request" and groups(report) == [[second]]
    assert me.pushed()["backport/2.x/sync"] == mine and "backport/2.x/sync.2" in me.pushed()
    assert groups(sync(me, "--no-build")) == [[second]] and len(me.pushed()) == 2


def test_a_commit_that_was_not_chosen_blocks_unless_prerequisites_are_added(me):
    needed, wanted = me.change(10, "ten"), me.change(10, "ten, in full", message="Reword it")
    report = sync(me, "--dry-run", "--grep", "^reword")
    assert (outcomes(report), report["filtered_out"]) == ({wanted: "blocked"}, 1)
    assert needed[:12] in row(report, wanted)["command"]
    more = ("--dry-run", "--grep", "^reword", "--with-prerequisites")
    assert groups(sync(me, *more)) == [[needed, wanted]]
    decline(me, needed, "-m", "No")
    assert not sync(me, *more)["targets"]


def test_later_fixes_can_be_added(me):
    wanted = me.change(10, "the tenth line is wrnog")
    fix = me.change(10, "the tenth line is right", message="Fix the line")
    assert groups(sync(me, "--dry-run", "--grep=^Say", "--with-fixes")) == [[wanted, fix]]


def test_resolve_is_passed_on(me):
    me.change(3, "three", on="2.x")
    sha = me.change(4, "four")
    assert outcomes(sync(me, "--dry-run")) == {sha: "conflict"}
    report = sync(me, "--dry-run", "--resolve=all")
    assert outcomes(report) == {sha: "picked"} and report["targets"][0]["status"] == "needs-review"


def test_commits_that_undo_each_other_open_nothing(me):
    me.change(4, "four")
    me.change(4, "line 4")
    report = sync(me, "--no-build")
    assert set(outcomes(report).values()) == {"not-applicable"}
    assert not report["targets"] and not me.pushed()


def test_a_commit_and_its_revert_are_left_out_though_the_file_moved_between_them(me):
    me.fork({"lib/old.txt": "one\n"})
    change = me.commit("Change", {"lib/old.txt": "two\n"})
    me.commit("Move", {"lib/old.txt": None, "lib/new.txt": "two\n"})
    undo = me.commit(f"Undo\n\nThis reverts commit {change}.", {"lib/new.txt": "one\n"})
    found = outcomes(sync(me, "--dry-run"))
    assert (found[change], found[undo]) == ("not-applicable", "not-applicable")


def test_commits_that_need_each_other_stay_together(me):
    helper = "def limit():\n    return {}\n"
    me.fork({"lib/__init__.py": "", "lib/limits.py": helper.format(1)})
    lines = me.change(10, "ten")
    module = me.commit("Add a", {"lib/a.py": "A = 1\n"})
    changer = me.commit("Raise the limit", {"lib/limits.py": helper.format(2)})
    alone = me.change(25, "alone")
    same_lines = me.change(10, "ten again")
    importer = me.commit("Use a", {"lib/b.py": "from lib.a import A\n"})
    call = "from lib.limits import limit\n\n\ndef size():\n    return limit()\n"
    caller = me.commit("Use the limit", {"lib/c.py": call})
    expected = [[lines, same_lines], [module, importer], [changer, caller], [alone]]
    report = sync(me, "--no-build", "--group=commit")
    assert groups(report) == expected
    assert {target["status"] for target in report["targets"]} == {"ready"}
    pushed = me.pushed()
    later = me.change(25, "not alone")
    assert groups(sync(me, "--no-build", "--group=commit"))[-1] == [alone, later]
    assert me.pushed().keys() == pushed.keys()


def test_there_can_be_one_pull_request_for_each_op(me):
    me.fork({"kernels/cpu/nms.cpp": "int a;\n", "kernels/cpu/pool.cpp": "int b;\n"})
    nms = me.commit("One", {"kernels/cpu/nms.cpp": "int c;\n"})
    pool = me.commit("Two", {"kernels/cpu/pool.cpp": "int d;\n"})
    neither = me.change(1, "one")
    nms_cuda = me.commit("Three", {"kernels/cuda/nms.cu": "int e;\n"})
    report = sync(me, "--no-build", "--group=op")
    assert groups(report) == [[nms, nms_cuda], [pool], [neither]]
    assert set(me.pushed()) == {f"backport/2.x/sync-op-{op}" for op in ("nms", "pool", "none")}


def test_a_folder_of_several_groups_is_published_in_another_clone(me, tmp_path):
    shas = [me.change(1, "one"), me.change(9, "nine")]
    picked = tmp_path / "picked"
    sync(me, "--no-build", "--no-push", "--group=commit", "--report-dir", picked)
    assert not me.pushed()
    run = me.clone("publisher").run("publish", picked, "--json")
    assert run.code == 0 and groups(run.json) == [[sha] for sha in shas]
    assert set(me.pushed()) == {f"backport/2.x/sync-commit-{sha[:9]}" for sha in shas}
    forged = (picked / "report.json").read_text().replace('"sync-commit', '"../../main')
    (picked / "report.json").write_text(forged)
    assert me.run("publish", picked).code == 2


def test_a_refused_push_is_an_error(me):
    me.change(1, "one")
    me.refuse_pushes()
    run = me.run("sync", "--no-build")
    assert run.code == 4 and "denied" in run.out


def test_the_api_has_sync_and_decline(me):
    wanted, unwanted = me.change(1, "one"), me.change(9, "nine")
    assert api.decline(me.root, [unwanted], "2.x", "No").added[0].commit == unwanted
    report = api.sync(me.root, api.SyncRequest(branches=("2.x",), dry_run=True))
    assert {c.sha: c.outcome for c in report.commits} == {wanted: "picked", unwanted: "declined"}
    assert api.to_markdown(report).startswith("## Sync of `2.x`")
    assert [c.declined for c in api.missing(me.root, grep=["nine"]).commits] == ["No"]
    for wrong in ({"group": "each"}, {"grep": "one"}, {"revisions": (wanted,)}):
        with pytest.raises(api.UsageError):
            api.sync(me.root, api.SyncRequest(**wrong))

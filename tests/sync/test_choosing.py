import pytest

from backport.cli import _choose
from backport.pipeline.workspace import Workspace
from tests.sync.helpers import decline, groups, outcomes, sync


def listed(me, *args):
    run = me.run("missing", "--json", *args)
    assert run.code == 0, run.err
    return {row["sha"]: row for row in run.json["commits"]}


def function(name, body):
    return f"def {name}(x):\n    return {body}\n\n\n"


def test_each_filter_chooses_and_they_combine(me):
    old = me.change(1, "one", message="Fix one\n\nSeen on ARM.")
    me.git("tag", "v1")
    folder = me.commit("Add a file", {"sub/folder/new.txt": "new\n"})
    me.write({"other.txt": "changed\n"})
    me.git("commit", "-qam", 'Revert "Something"', "--author=Zoë <zoe@example.invalid>")
    today = me.git("rev-parse", "HEAD")
    me.git("push", "-q", "origin", "master")
    for flags, expected in {
        "--fixes": [old, today],
        "--since=v1": [folder, today],
        "--since=2.weeks.ago": [today],
        "--since=2023-11-14": [old, folder, today],
        "--since=2023-11-15": [today],
        "--grep=on.arm --grep=^add": [old, folder],
        "--author=zoe@": [today],
        "--path=./sub/ --path=notes.*": [old, folder],
        "--fixes --path=sub": [],
    }.items():
        assert list(listed(me, *flags.split())) == expected, flags
    out = me.run("missing", "--grep=one").out
    assert "2023-11-14  Author" in out and "The filters leave out 2 more commits." in out
    for wrong in ("--since=lst week", "--since=2023-13-01", "--grep=(", "--path=sbu", "--path=.."):
        run = me.run("missing", wrong)
        assert run.code == 2 and wrong.partition("=")[2] in run.err
    assert "needs a forge" in me.run("missing", "--pr-label=bug").err


def test_fixes_of_backports_come_first_and_fixes_of_absent_code_are_counted(me):
    old = function("old", "x + 1")
    me.fork({"lib/a.py": old, "lib/b.py": function("other", "x"), "lib/c.py": "C = 1\n"})
    ported = {"lib/a.py": old + function("ported", "x - 1")}
    me.commit("Add ported (#7)", ported)
    me.commit("Bring some things over", ported, on="2.x")
    of_port = me.commit("Fix the sign", {"lib/a.py": old + function("ported", "1 - x")})
    by_number = me.commit("Fix what #7 broke", {"lib/c.py": "C = 2\n"})
    of_old = me.commit("Fix other", {"lib/b.py": function("other", "abs(x)")})
    news = {"lib/b.py": function("other", "abs(x)") + function("new", "x"), "lib/n.py": "N = 1\n"}
    feature = me.commit("Add new", news)
    of_new = me.commit("Fix new", {"lib/b.py": news["lib/b.py"].replace("n x", "n -x")})
    of_file = me.commit("Fix n", {"lib/n.py": "N = 2\n"})
    rows, out = listed(me), me.run("missing").out
    assert [rows[sha]["priority"] for sha in (of_port, by_number, of_old, feature)] == [
        *("fixes-backport", "fixes-backport", "fixes-branch", "other")
    ]
    assert rows[of_new]["not_applicable"] == "the target never had `new`"
    assert rows[of_file]["not_applicable"] == "the target never had lib/n.py"
    shown = [line.split()[0] for line in out.splitlines() if "  missing  " in line]
    assert shown == [sha[:9] for sha in (by_number, of_port, of_old, feature)]
    assert f": {len(shown)} missing, 0 partial, 1 present, 2 not-applicable." in out
    assert "Not shown: 2 not-applicable, 1 present. --all lists them." in out
    assert outcomes(sync(me, "--dry-run", "--fixes"))[of_new] == "not-applicable"
    assert groups(sync(me, "--dry-run"))[0][-3:] == [feature, of_new, of_file]


@pytest.mark.parametrize(
    ("path", "name", "body"),
    [
        ("lib/moved.py", "scale", "x * factor_of_the_release"),
        ("lib/a.py", "renamed", "x * factor_of_the_release"),
        ("lib/a.py", "scale", "factor * x"),
    ],
)
def test_a_fix_of_code_that_moved_or_was_rewritten_still_applies(me, path, name, body):
    me.fork({"lib/a.py": function("scale", "x * factor_of_the_release")})
    me.commit("Refactor", {"lib/a.py": "", path: function(name, body)})
    fix = me.commit("Fix the overflow", {path: function(name, "min(x, 9)")})
    assert listed(me)[fix]["priority"] == "fixes-branch"


def test_the_interactive_list_says_which_commits_apply(me, monkeypatch):
    conflict, clean, unwanted = me.conflicting_change(), me.change(1, "one"), me.change(20, "no")
    decline(me, unwanted, "-m", "No")
    offered = {}

    def checkbox(_, choices, **options):
        offered.update({choice.value: choice.title.split()[1] for choice in choices})
        raise KeyboardInterrupt

    monkeypatch.setattr(_choose.questionary, "checkbox", checkbox)
    with Workspace.open(me.root) as workspace, pytest.raises(KeyboardInterrupt):
        _choose.choose_commits(workspace, workspace.source(), workspace.target())
    assert offered == {conflict: "conflicts", clean: "applies"}

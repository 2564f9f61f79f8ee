"""The Python API gives what the commands give."""

import json
import re
from pathlib import Path

import pytest

from backport import api
from tests.pick.maintainer import resolve


def test_a_pick_gives_the_document_of_the_command_and_prints_nothing(me, capfd):
    sha = me.change(3, "three")
    report = api.pick(me.root, api.PickRequest(revisions=[sha], build=False))
    assert capfd.readouterr() == ("", "")
    assert [report.targets[0].head] == list(me.pushed().values())
    assert json.loads(api.to_json(report)) == me.pick(sha).json
    assert "Say three" in api.to_markdown(report)


def test_a_conflict_is_a_result_that_can_be_resumed_or_aborted(me):
    request = api.PickRequest(revisions=(me.conflicting_change(),), build=False)
    assert api.pick(me.root, request).exit_code == 3
    [pause] = api.status(me.root)
    assert api.abort(me.root) == Path(pause.worktree)
    assert (api.status(me.root), api.abort(me.root)) == ([], None)
    resolve(Path(api.pick(me.root, request).targets[0].conflict.worktree, "notes.txt"))
    assert api.resume(me.root, "2.x").targets[0].pull_request


def test_missing_audit_and_verify(me):
    sha = me.change(3, "three")
    assert [(row.sha, row.state) for row in api.missing(me.root).commits] == [(sha, "missing")]
    me.git("branch", "by-hand", "2.x")
    me.change(20, "something else", on="by-hand", path="other.txt")
    audited = api.audit(me.root, "2.x..by-hand", [sha])
    verified = api.verify(me.root, api.VerifyRequest(range="2.x..by-hand", sources=(sha,)))
    for report in (audited, verified):
        assert (report.exit_code, report.targets[0].hunks[0].fate) == (1, "lost")


def test_relative_paths_are_the_callers(me, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    api.pick(
        "clone",
        api.PickRequest(revisions=(me.conflicting_change(),), build=False, report_dir=Path("out")),
    )
    resolve(Path(api.status("clone")[0].worktree, "notes.txt"))
    monkeypatch.chdir(me.root)
    api.resume(".")
    assert json.loads((tmp_path / "out/report.json").read_text())["targets"][0]["pull_request"]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda root: api.pick(root, api.PickRequest(revisions="master")), "revisions"),
        (lambda root: api.pick(root, api.PickRequest(revisions=("master",), push="no")), "push"),
        (lambda root: api.pick(root, api.PickRequest(pr=1, resolve="some")), "resolve"),
        (lambda root: api.missing(root, ops="nms"), "ops"),
        (lambda root: api.status(root / "nowhere"), "not a folder"),
        (lambda root: api.status(root.parent), "not a git repository"),
    ],
)
def test_a_wrong_call_names_its_cause(me, call, named):
    with pytest.raises(api.UsageError, match=named):
        call(me.root)
    assert me.pushed() == {}


def test_the_manuals_example_runs_and_names_all_of_the_api(me, monkeypatch, capsys):
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    assert [name for name in api.__all__ if f"`{name}" not in manual] == []
    me.change(3, "three")
    me.conflicting_change()
    monkeypatch.chdir(me.root)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    assert re.fullmatch(
        r"Say three .*\.md\nSay master's .* conflicts in .*\n", capsys.readouterr().out
    )

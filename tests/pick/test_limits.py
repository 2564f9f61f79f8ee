"""Past a stated limit, a pick degrades or is refused, and says so."""

import subprocess

from backport import limits
from benchmarks import generated


def test_a_series_past_the_limit_is_refused_before_any_pick(me):
    stream = [b"reset refs/heads/long\nfrom refs/heads/master\n\n"]
    for number in range(limits.LONGEST_SERIES + 1):
        stream += generated.commit("long", f"Step {number}", number, {"step": f"{number}\n"})
    subprocess.run(["git", "fast-import", "--quiet"], cwd=me.root, input=b"".join(stream))
    for args in (("pick", "master..long"), ("audit", "master..long~1000", "master..long")):
        run = me.run("-v", *args, "--json")
        assert run.code == 2 and "1,001 commits" in run.out and "is 1,000" in run.out
        assert "diff-tree" not in run.err


def test_a_file_too_large_to_diff_is_picked_as_one_hunk(me):
    line = b"x = '" + b"y" * 1000 + b"'\n"
    text = line * (limits.LARGEST_DIFFED // len(line) + 1)
    me.fork({"data.py": text})
    sha = me.commit("Change both ends", {"data.py": b"a = 1\n" + text + b"z = 1\n"})
    target = me.pick(sha, "--dry-run").target
    assert target["tree"] == me.git("rev-parse", f"{sha}^{{tree}}")
    assert [(hunk["fate"], hunk["line"]) for hunk in target["hunks"]] == [("landed", None)]
    assert [finding["kind"] for finding in target["findings"]] == ["unchecked"]


def test_a_file_past_the_limit_is_refused_by_name(me, monkeypatch):
    monkeypatch.setattr(limits, "LARGEST_FILE", limits.MIB)
    fits = me.commit("Add weights", {"fits.bin": bytes(limits.MIB)})
    large = me.commit("Add more weights", {"large.bin": bytes(limits.MIB + 1)})
    assert me.pick(fits, "--dry-run").code == 0
    run = me.pick(large)
    assert run.code == 2 and "large.bin is over the limit of 1 MiB" in run.target["error"]
    assert me.pushed() == {}

"""A bot can find a file whose path is not UTF-8."""

import base64
import json
import os
from pathlib import Path

from backport.forge.body import stored_results
from tests.pick.maintainer import lines, resolve

PATH = os.fsdecode(b"\xb2\xe2\xca\xd4.txt")
EXACT = base64.b64encode(os.fsencode(PATH)).decode()


def test_the_exact_path_is_in_every_document(me, tmp_path):
    me.fork({PATH: lines()})
    conflict = me.pick(me.conflicting_change(path=PATH)).target["conflict"]
    [file] = conflict["files"]
    assert (file["path"], file["path_base64"]) == ("????.txt", EXACT)
    assert me.paused()[0]["unmerged_base64"] == [EXACT]
    resolve(Path(conflict["worktree"], PATH))
    folder = tmp_path / "report"
    me.resume("--no-push", "--report-dir", folder)
    target = me.run("publish", folder, "--json").target
    assert {hunk["path_base64"] for hunk in target["hunks"]} == {EXACT}
    assert stored_results(Path(target["pull_request"]).read_text()).hunks[0].path == PATH

    report = json.loads((folder / "report.json").read_text())
    for twin in (base64.b64encode(b"other").decode(), "not base64", 1):
        report["targets"][0]["hunks"][0]["path_base64"] = twin
        (folder / "report.json").write_text(json.dumps(report))
        assert "is not a valid report" in me.run("publish", folder).err

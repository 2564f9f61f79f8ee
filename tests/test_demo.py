import json
from pathlib import Path

import pytest

from benchmarks.faults.__main__ import catalogue

ROOT = Path(__file__).parent.parent


@pytest.mark.slow
def test_one_pick_becomes_a_pull_request_and_parity_stops_the_other(project, tmp_path):
    run = project.backport("demo", "--keep", tmp_path / "demo", env={"BACKPORT_TORCH_NPU": ""})
    assert run.code == 0, run.out + run.err
    fix, clean_up = (
        json.loads((tmp_path / "demo/reports" / name / "report.json").read_text())["targets"][0]
        for name in ("fix", "clean-up")
    )
    assert fix["status"] == "ready"
    assert "focal_loss" in Path(fix["pull_request"]).read_text().replace("\\", "")
    assert [test["outcome"] for test in clean_up["tests"]] == ["passed"]
    assert [row["op"] for row in clean_up["ops"] if row["result"] == "failed"] == ["nms"]
    pushed = project.git("branch", "--list", "backport/*", cwd=tmp_path / "demo/remote.git")
    assert pushed.split() == [fix["head_branch"]]


def test_every_edit_of_the_fault_benchmark_still_applies():
    for backport in catalogue("faulty") + catalogue("correct"):
        for path, old, _ in backport.edits:
            file = ROOT / path if path.startswith("kernels/") else ROOT / "ops" / path
            assert old in file.read_text(), file

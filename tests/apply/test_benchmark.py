import re
import subprocess
import sys
from pathlib import Path


def test_the_history_benchmark_scores_a_repositorys_own_backports(project):
    project.fork({"a.txt": "a\n", "f.py": "from m import a\n", "g.txt": "x\ny\n"})
    project.commit("Release only", {"f.py": "from m import a, b\n", "g.txt": "X\ny\n"}, on="2.x")
    for subject, path, source, ported in [
        ("Clean", "a.txt", "b\n", "b\n"),
        ("Import c", "f.py", "from m import a, c\n", "from m import a, b, c\n"),
        ("Rewritten by its porter", "g.txt", "x\nY\n", "something else\n"),
    ]:
        project.commit(subject, {path: source})
        project.commit(f"[2.x] {subject}", {path: ported}, on="2.x")
    objects = project.git("count-objects")
    command = [
        sys.executable,
        "-m",
        "benchmarks.history",
        project.root,
        "--from=master",
        "-b",
        "2.x",
    ]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    out = re.sub(" +", " ", done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert "safe 1/2 (50%) 1/1 (100%) 1/2 (50%)" in out
    assert "all 2/2 (100%) 1/2 (50%) 1/2 (50%)" in out
    assert "adjacent-lines 0/0 0/1 (0%)" in out
    assert project.git("count-objects") == objects


def test_a_resolver_is_scored_beside_all_and_cannot_see_the_answer(project, tmp_path):
    project.fork({"g.txt": "x\ny\n"})
    project.commit("Release only", {"g.txt": "X\ny\n"}, on="2.x")
    project.commit("Change y", {"g.txt": "x\nY\n"})
    project.commit("[2.x] Change y", {"g.txt": "X\nY\nZ\n"}, on="2.x")
    resolver = f"git log --all --format=%s > {tmp_path}/seen; printf 'X\\nY\\nZ\\n' > g.txt"
    options = ["--from=master", "-b", "2.x", "--resolver", resolver]
    command = [sys.executable, "-m", "benchmarks.history", project.root, *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    out = re.sub(" +", " ", done.stdout)
    assert "resolver 1/1 (100%) 1/1 (100%) 1/1 (100%) 1/1 (100%)" in out, done.stderr
    assert "all 1/1 (100%) 1/1 (100%) 0/1 (0%) 0/1 (0%)" in out
    seen = (tmp_path / "seen").read_text()
    assert "Release only" in seen and "[2.x]" not in seen

import subprocess
import sys


def test_each_problem_is_named_with_its_remedy(project, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    project.git("push", "-q", "origin", "master:1.x")
    run = project.backport("doctor", "--python", tmp_path / "bare")
    rows = {line.split()[1]: line.split()[0] for line in run.out.splitlines() if line[0] != " "}
    assert run.code == 4
    problems = [topic for topic, state in rows.items() if state == "problem"]
    assert problems == ["targets", "torch", "pytest"]
    assert "Name the target with -b" in run.out


def test_a_terminal_that_cannot_show_a_subject_still_gets_the_report(project):
    sha = project.commit("Réparer 算子", {"notes.txt": "a\n"})
    run = project.backport("pick", sha, "--dry-run", env={"PYTHONIOENCODING": "ascii"})
    assert (run.code, "R?parer ??" in run.out) == (0, True)


def test_the_hint_to_resolve_more_does_not_push_what_was_not_to_be_pushed(project):
    project.fork({"list.txt": "a\nb\n"})
    project.commit("Change a", {"list.txt": "A\nb\n"}, on="2.x")
    sha = project.commit("Change b", {"list.txt": "a\nB\n"})
    run = project.backport("pick", sha, "--no-push", "--no-build", "--resolve", "none")
    hint = next(line for line in run.out.splitlines() if "--resolve=all" in line)
    assert {"--no-push", "--no-build"} <= {*hint.split()}

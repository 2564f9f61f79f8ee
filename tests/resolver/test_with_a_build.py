"""A resolver that is judged by a real build and by parity."""

import pytest

from tests.parity import toy
from tests.resolver.scripted import configure, write

pytestmark = pytest.mark.slow


def test_the_compilers_error_and_the_failing_input_reach_the_resolver(project, script, monkeypatch):
    toy.start_quickly(monkeypatch)
    sees_no_key = '\n\ndef test_key():\n    assert "MODEL_KEY" not in __import__("os").environ\n'
    project.fork(toy.SKELETON | toy.op("twice"))
    project.commit("Ours", toy.kernel("twice", "y[i] = x[i] * 2;"), on="2.x")
    files = toy.kernel("twice", "y[i] = 2 * x[i] + 1;") | toy.checks("twice", more=sees_no_key)
    sha = project.commit("Add one", files)
    answers = ["y[i] = x[i] * 2 + 1 + x.y;", "y[i] = x[i] * 2 + 1 + 4;", "y[i] = x[i] * 2 + 1;"]
    turns = [write(*next(iter(toy.kernel("twice", answer).items()))) for answer in answers]
    configure(project, toy.BRIEF_SEARCH + '[resolver]\nkeys = ["MODEL_KEY"]\n')
    flags = ("--no-push", "--json", "--resolver", script(*turns))
    target = project.backport("pick", sha, *flags, env={"MODEL_KEY": "made-up-key"}).target
    assert (target["status"], target["mergeable"]) == ("needs-review", False)
    assert toy.rows(target)["twice", "cpu"]["result"] == "passed"
    assert [test["outcome"] for test in target["tests"]] == ["passed", "no-op-called"]
    _, second, third = (task.partition("## Rules")[0] for task in script.tasks)
    assert "does not build" in second and "twice.c" in second
    assert "`twice` on cpu does not compute" in third and "off by 4" in third

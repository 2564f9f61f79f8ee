"""One backport by hand of many ops. Each fault shows only on a call that no test makes."""

import os
import subprocess
import sys
import textwrap

import pytest

from tests.conftest import isolate
from tests.parity import toy
from tests.support.project import Project

pytestmark = pytest.mark.slow

SLOPE = """
class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * ctx.saved_tensors[0]{} * grad
"""
META = """
library = torch.library.Library("toy", "DEF")
library.define("shaped(Tensor x) -> Tensor")
library.impl("shaped", lambda x: x.t().clone(), "CPU")
library.impl("shaped", lambda x: x{}.clone(), "Meta")
"""
FLOATS, PAIR = "torch.rand(3, 4) + 1", "torch.rand(3, 4), torch.rand(3, 4)"
WASTE = "for _ in range(500 * min(x.numel(), 10**4) * (x.numel() > 999)): pass; "


def python_op(name, signature, right, wrong, arguments=FLOATS, before=("", "")):
    def module(body, head):
        body = textwrap.indent(body.replace("; ", "\n"), "    ")
        return f"import torch\n{head}\n\ndef {name}({signature}):\n{body}\n"

    path = f"toy/ops/{name}.py"
    source = {path: module(right, before[0])} | toy.checks(name, f"NAME({arguments})")
    return source, {path: module(wrong, before[1])}


def native_op(name, wrong):
    return toy.op(name), toy.kernel(name, wrong)


OPS = [
    python_op("signed", "x", "return x.abs()", "return x.clone()"),
    python_op("nans", "x", "return x.clamp_min(0)", "return torch.where(x > 0, x, 0)"),
    python_op("overflow", "x", "return x.softmax(1)", "return x.exp() / x.exp().sum(1, True)"),
    python_op("empty", "x", "return x.flatten(1) + 1", "return x.reshape(len(x), -1) + 1"),
    python_op("literal", "x", "return x * (x != 37)", "return x * 1"),
    python_op("tiled", "x", "return x + 1", "y = x + 1; y[256:] = 0; return y"),
    python_op(
        "indexed",
        "x, index",
        "return x[index]",
        "return x[index.clamp_min(0)]",
        f"{FLOATS}, torch.tensor([2, 0])",
    ),
    python_op(
        "moded",
        'x, mode="sum"',
        'return x.mean() if mode == "mean" else x.sum()',
        'return x.median() if mode == "mean" else x.sum()',
    ),
    python_op(
        "weighted",
        "x, y, weight",
        "return x * weight + y * (1 - weight)",
        "return y * weight + x * (1 - weight)",
        f"{PAIR}, 0.5",
    ),
    python_op(
        "aliased",
        "x, y",
        "x = x.detach(); return x.copy_(2 * x + y.detach())",
        "return x.detach().mul_(2).add_(y.detach())",
        PAIR,
    ),
    python_op("threaded", "x", "return x * 1", "return x * (torch.get_num_threads() != 3)"),
    python_op(
        "twice_derived",
        "x",
        "return Square.apply(x)",
        "return Square.apply(x)",
        before=(SLOPE.format(""), SLOPE.format(".detach()")),
    ),
    python_op(
        "shaped",
        "x",
        "return torch.ops.toy.shaped(x.detach())",
        "return torch.ops.toy.shaped(x.detach())",
        before=(META.format(".t()"), META.format("")),
    ),
    python_op(
        "leaky", "x", "return x + 1", "KEPT.append(x); return x + 1", before=("", "KEPT = []")
    ),
    python_op("slow", "x", "return x + 1", f"{WASTE}return x + 1"),
    python_op(
        "reordered",
        "x",
        "return (x - x.mean()).sum()",
        "return (x - x.mean()).flip(-1).sum()",
        "torch.rand(3, 40)",
    ),
    python_op(
        "drawn",
        "x",
        "return x * (torch.rand(x.shape) < 0.3)",
        "return x * (torch.rand(x.shape) > 0.7)",
        "torch.ones(500)",
    ),
    python_op(
        "biased",
        "x",
        "return x * (torch.rand(x.shape) < 0.3)",
        "return x * (torch.rand(x.shape) > 0.3)",
        "torch.ones(500)",
    ),
    native_op("overrun", "y[i] = 2 * x[i]; if (n % 2) y[n] = 0;"),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    with pytest.MonkeyPatch.context() as patch:
        isolate(folder, patch)
        toy.start_quickly(patch)
        project = Project.create(folder)
        project.fork(toy.SKELETON)
        right, wrong = ({k: v for op in OPS for k, v in op[n].items()} for n in (0, 1))
        source = project.commit("Add ops", right)
        project.git("branch", "by-hand", "2.x")
        project.commit("Backport the ops", right | wrong, on="by-hand")
        project.write({".backport.toml": "[parity]\nbudget = 1500\n"})
        report = ("--report-dir", folder / "report")
        result = project.backport("verify", "2.x..by-hand", source, "--json", *report)
    result.project, result.report = project, folder / "report"
    return result


@pytest.mark.parametrize(
    ("op", "says"),
    [
        ("signed", "with "),
        ("nans", "with x partly NaN"),
        ("overflow", "is nan"),
        ("empty", "made 0"),
        ("literal", "with x partly 37"),
        ("tiled", "each dimension of 3 made"),
        ("indexed", "with index "),
        ("moded", "with mode='mean'"),
        ("weighted", "with weight="),
        ("aliased", "with x also given as y"),
        ("threaded", "with 3 threads"),
        ("twice_derived", "for second derivatives"),
        ("shaped", "on meta tensors"),
        ("leaky", "keeps memory with each call"),
        ("biased", "elements differ"),
        ("overrun", "writes outside its tensor argument 1"),
    ],
)
def test_the_search_finds_a_call_that_fails(run, op, says):
    row = toy.rows(run.target)[op, "cpu"]
    assert (row["result"], row["drift"]) == ("failed", False)
    assert says in row["detail"]


def gaps(run, code):
    return [gap["text"] for gap in run.target["gaps"] if gap["code"] == code]


def test_only_the_slow_function_is_called_slow(run):
    (text,) = gaps(run, "slower")
    assert text.startswith("slow with each dimension")


def test_other_draws_and_rounding_are_no_faults(run):
    rows = toy.rows(run.target)
    assert rows["reordered", "cpu"]["result"] == "passed"
    assert rows["drawn", "cpu"]["result"] == "not-exercised"
    assert [text.split(",")[0] for text in gaps(run, "other-draws")] == ["drawn"]


def test_a_failing_call_is_shrunk(run):
    rows = toy.rows(run.target)
    assert rows["nans", "cpu"]["example"].startswith("x = torch.tensor([[nan]])\nnans(x)\n# ")
    assert "mode='mean'" in rows["moded", "cpu"]["example"]


def test_the_generated_tests_fail_on_the_backport_and_pass_on_the_source(run, tmp_path):
    rows = toy.rows(run.target)
    ops = ("nans", "empty", "moded", "aliased", "threaded", "twice_derived", "shaped", "leaky")
    files = [next(run.report.rglob(rows[op, "cpu"]["test"])) for op in ops]
    for branch, summary in (("master", f"{len(ops)} passed"), ("by-hand", f"{len(ops)} failed")):
        run.project.git("worktree", "add", "--detach", tmp_path / branch, branch)
        env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files]
        done = subprocess.run(
            command, cwd=tmp_path / branch, env=env, capture_output=True, text=True
        )
        assert summary in done.stdout.splitlines()[-1], done.stdout

"""One backport by hand of many ops, each applied with a different fault, or with none."""

import re

import psutil
import pytest

from tests.conftest import isolate
from tests.parity import toy
from tests.support.project import Project

pytestmark = pytest.mark.slow

FUNCTION = """
class Slope(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = torch.empty(x.shape)
        _C.NAME(x.contiguous(), y)
        return y

    @staticmethod
    def backward(ctx, grad):
        return {} * grad
"""
LAYER = """
class Layer(torch.nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.{0} = {1}
        self.bias = torch.nn.Parameter(torch.randn(4))

    def forward(self, x):
        return NAME(x) * self.{0} + self.bias.detach()
"""
USES_LAYER = "assert Layer(3)(torch.randn(3, 4)).shape == (3, 4)"
# Each call strays by another amount, yet every run of this test is the same.
NOISE = "static int calls; calls += !i; y[i] = 2 * x[i] * (1 + 1e-4 * (calls % 3));"
RANDOM = "static unsigned calls; y[i] = ++calls * 2654435761u;"
FLOOD = "static char text[1 << 20]; for (;;) write(1, text, sizeof text);"
SCRIPTED = """
@torch.jit.script
def scripted(x):
    return torch.ops.toy.triple(x) * {}
"""
OPERATOR = """
library = torch.library.Library("toy", "DEF")
library.define("triple(Tensor x) -> Tensor")
library.impl("triple", lambda x: 3 * x, "CompositeImplicitAutograd")
"""
PERMUTED = "y = torch.empty_like(x)\n    _C.NAME(x.contiguous(), y)\n    return y"
COPY = "_C.NAME(x.float().contiguous(), torch.empty(x.shape))\n    return x{}.clone()"
# Reads rows of 30, whatever its input holds.
UNCHECKED = "y = torch.empty(x.shape[0], 30)\n    _C.NAME(x.contiguous(), y)\n    return y"
FIRST_ONLY = "y = torch.empty(1)\n    _C.NAME(x, y)\n    return y"
FINDS_NO_ROOM = """with pytest.MonkeyPatch.context() as patch:
        patch.setattr("_backport_probe.recorder.LARGEST_RECORDING", 0)
        NAME(torch.randn(3, 4))"""
OUTCOMES = """
import os


def test_skipped():
    pytest.skip("no such device")


def test_returns_early():
    return


def test_never_passed():
    assert False


def test_flaky():
    is_picked = os.path.exists("toy/ops/wrong.py")
    assert not is_picked or torch.initial_seed() != 0


def test_flaky_before():
    assert torch.initial_seed() != 0
"""
CHECKED = "assert NAME(torch.ones(2)).tolist() == [2, 2]"
SHARED = {
    **toy.SKELETON,
    **toy.op("drifted"),
    **toy.op("worsened"),
    **toy.op("sound"),
    **toy.checks("sound", more=OUTCOMES),
    **toy.op("regressed"),
    **toy.checks("regressed", CHECKED),
}
ON_TARGET = toy.kernel("drifted", "y[i] = 3 * x[i];") | toy.kernel("worsened", "y[i] = 3 * x[i];")
PLAIN = ["wrong", "nan", "crash", "hang", "flood", "unwritten"]
PLAIN += ["bypassed", "strided", "narrow", "raising", "dtype", "permuted", "large", "small"]
SOURCE = {
    **{path: text for name in PLAIN for path, text in toy.op(name).items()},
    **toy.kernel("sound", "y[i] = x[i] + x[i];"),
    **toy.kernel("regressed", "y[i] = x[i] + x[i];"),
    **toy.wrapper("drifted", "x = x + 0\n    " + toy.CALL),
    **toy.wrapper("worsened", "x = x + 0\n    " + toy.CALL),
    **toy.op("scratchy", "if (i < n - 2) y[i] = x[i];"),
    **toy.op("noisy", NOISE),
    **toy.op("random", RANDOM),
    **toy.op("seeded"),
    **toy.wrapper("seeded", "x = x + torch.rand(x.shape)\n    " + toy.CALL),
    **toy.op("slope"),
    **toy.wrapper("slope", "return Slope.apply(x)", FUNCTION.format(2)),
    **toy.kernel("untested"),
    **toy.wrapper("untested"),
    **toy.op("mutating"),
    **toy.checks("small", "NAME(torch.randn(30))"),
    **toy.op("rounded"),
    **toy.wrapper("rounded", COPY.format("")),
    **toy.op("huge"),
    **toy.wrapper("huge", FIRST_ONLY),
    **toy.checks("huge", "NAME(torch.ones(1).expand(2**28))"),
    **toy.op("late"),
    **toy.checks("late", FINDS_NO_ROOM),
    **toy.op("unchecked"),
    **toy.wrapper("unchecked", UNCHECKED),
    **toy.checks("unchecked", "NAME(torch.randn(3, 30))"),
    "toy/ops/scripted.py": "import torch\n" + OPERATOR + SCRIPTED.format(2),
    **toy.checks("scripted"),
    **toy.op("layer"),
    **toy.wrapper("layer", more=LAYER.format("gain", "gain")),
    **toy.checks("layer", USES_LAYER),
    **toy.op("renamed"),
    **toy.wrapper("renamed", more=LAYER.format("gain", "gain")),
    **toy.checks("renamed", USES_LAYER),
}
MISTAKES = {
    **toy.kernel("wrong", "y[i] = 2 * x[i] + (i == 6 ? 0.01 : 0);"),
    **toy.kernel("nan", "y[i] = i ? 2 * x[i] : NAN;"),
    **toy.kernel("crash", "raise(11);"),
    **toy.kernel("hang", "if (!fork()) setsid(); for (;;) sleep(1);"),
    **toy.kernel("flood", FLOOD),
    **toy.kernel("unwritten", "if (i) y[i] = 2 * x[i];"),
    **toy.wrapper("bypassed", "return 2 * x"),
    **toy.wrapper("strided", toy.CALL.replace(".contiguous()", "")),
    **toy.wrapper("narrow", "x = x.half().to(x.dtype)\n    " + toy.CALL),
    **toy.wrapper("raising", "assert not x.requires_grad\n    " + toy.CALL),
    **toy.wrapper("dtype", toy.CALL + ".double()"),
    **toy.wrapper("slope", "return Slope.apply(x)", FUNCTION.format(-2)),
    **toy.wrapper("mutating", toy.CALL.replace("return", "x.data.zero_()\n    return")),
    **toy.wrapper("layer", more=LAYER.format("gain", "gain + 1")),
    **toy.wrapper("renamed", more=LAYER.format("factor", "gain")),
    **toy.wrapper("worsened", "x = x * 2\n    " + toy.CALL),
    **toy.kernel("regressed", "y[i] = x[i];"),
    **toy.wrapper("permuted", PERMUTED),
    **toy.kernel("large", "y[i] = i < 32 ? 2 * x[i] : 0;"),
    **toy.kernel("small", "y[i] = n > 16 ? 2 * x[i] : 0;"),
    **toy.wrapper("rounded", COPY.format(".float().to(x.dtype)")),
    "toy/ops/scripted.py": "import torch\n" + OPERATOR + SCRIPTED.format(3),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    with pytest.MonkeyPatch.context() as patch:
        isolate(folder, patch)
        toy.start_quickly(patch)
        project = Project.create(folder)
        project.fork(SHARED)
        project.commit("Triple", ON_TARGET, on="2.x")
        source = project.commit("Add ops", SOURCE)
        project.git("branch", "by-hand", "2.x")
        project.commit("Backport the ops", SOURCE | MISTAKES, on="by-hand")
        project.write({".backport.toml": "[parity]\ntimeout = 8\n"})
        result = project.backport("verify", "2.x..by-hand", source, "--json")
    result.folder = folder
    return result


@pytest.mark.parametrize(
    ("op", "says"),
    [
        ("wrong", "[1, 2] is "),
        ("wrong", "off by 0.01 where"),
        ("wrong", "1 of 12 elements differ"),
        ("nan", "is nan"),
        ("crash", "SIGSEGV"),
        ("hang", "time limit of 8 s"),
        ("flood", "output limit"),
        ("unwritten", "[0, 0] is "),
        ("bypassed", "does not reach the cpu kernel bypassed"),
        ("strided", "with non-contiguous inputs"),
        ("narrow", "elements differ"),
        ("raising", "raises AssertionError"),
        ("dtype", "is float64 of shape [3, 4], expected float32"),
        ("slope", "gradient of argument[0]"),
        ("mutating", "argument[0]"),
        ("layer", "Layer, from tests/test_layer.py::test_it"),
        ("worsened", "elements differ"),
        ("permuted", "with channels-last or transposed inputs"),
        ("large", "with each dimension of 3 made"),
        ("small", "with each dimension of 30 made 10"),
        ("rounded", "in float64"),
        ("scripted", "12 of 12 elements differ"),
    ],
)
def test_a_fault_fails_its_row_and_is_explained(run, op, says):
    row = toy.rows(run.target)[op, "cpu"]
    assert (row["result"], row["drift"]) == ("failed", False)
    assert says in row["detail"]
    assert row["command"].startswith("backport verify ")


@pytest.mark.parametrize("op", ["sound", "scratchy", "noisy", "seeded", "renamed", "unchecked"])
def test_garbage_noise_randomness_and_renamed_attributes_raise_no_alarm(run, op):
    assert toy.rows(run.target)[op, "cpu"]["result"] == "passed"


def test_a_difference_from_before_the_pick_is_drift(run):
    row = toy.rows(run.target)["drifted", "cpu"]
    assert (row["result"], row["drift"]) == ("failed", True)


@pytest.mark.parametrize(
    ("op", "says"),
    [
        ("untested", "no test"),
        ("random", "from run to run"),
        ("huge", "over the limit of 512 MiB for one call; add a test with smaller inputs"),
        ("late", "GiB for all calls"),
    ],
)
def test_what_was_not_compared_has_not_passed(run, op, says):
    row = toy.rows(run.target)[op, "cpu"]
    assert row["result"] == "not-exercised"
    assert says in row["detail"]
    # These ops are new, so their tests fail without the pick, and are evidence of another kind.
    proof = "" if op == "untested" else f"tests/test_{op}.py::test_it"
    assert (row["proved_by"], row["required"]) == (proof, not proof)


@pytest.mark.parametrize(
    ("test", "outcome"),
    [
        ("sound.py::test_it", "passed"),
        ("scripted.py::test_it", "passed"),
        ("sound.py::test_skipped", "skipped"),
        ("sound.py::test_returns_early", "no-op-called"),
        ("sound.py::test_never_passed", "failed-before"),
        ("sound.py::test_flaky", "flaky"),
        ("sound.py::test_flaky_before", "failed-before"),
        ("regressed.py::test_it", "failed"),
        ("crash.py::test_it", "failed"),
    ],
)
def test_each_test_reads_as_what_it_is(run, test, outcome):
    assert {row["id"]: row["outcome"] for row in run.target["tests"]}[
        f"tests/test_{test}"
    ] == outcome


def test_the_backport_fails(run):
    assert (run.code, run.target["status"]) == (1, "failed")


def test_no_process_is_left_even_one_that_left_its_session(run):
    places = [process.info["cwd"] or "" for process in psutil.process_iter(["cwd"])]
    assert not [place for place in places if place.startswith(str(run.folder))]


def test_a_kernel_that_no_test_calls_shows_as_never_run(run):
    coverage = {file["path"]: file["covered"] for file in run.target["coverage"]}
    assert coverage["csrc/cpu/sound.c"] == [6] and 6 not in coverage["csrc/cpu/untested.c"]


def test_calls_that_were_too_large_to_record_are_named(run):
    assert "Calls of huge were over the limit of 512 MiB" in " ".join(run.target["notes"])


def test_uncovered_lines_are_named(run):
    coverage = {file["path"]: file for file in run.target["coverage"]}
    assert coverage["toy/ops/untested.py"]["uncovered"] == [1, 3, 6, 7, 8, 9]
    assert coverage["toy/ops/seeded.py"]["uncovered"] == []
    assert coverage["toy/ops/scripted.py"]["uncovered"] == []
    assert "No test runs the changed code of" in " ".join(run.target["concerns"])


def test_a_recorded_call_that_fails_is_shrunk(run):
    assert re.match(
        r"x = torch.tensor\(\[\[[-\d.]+\]\]\)\n", toy.rows(run.target)["dtype", "cpu"]["example"]
    )

"""The emulator computes what CUDA's manual says, and notices what a kernel does wrong."""

import json
from pathlib import Path

import pytest

from tests.conftest import isolate
from tests.support.stand_in import python_on_stand_in

pytestmark = pytest.mark.slow

VALUES = {
    "shuffle_down": [t + 3 if t % 8 < 5 else t for t in range(64)],
    "shuffle_up": [t - 3 if t % 32 >= 3 else t for t in range(64)],
    "shuffle_xor": [t ^ 5 for t in range(64)],
    "ballot": [11] * 32 + [3] * 8,
    "divergent": [16 + sum(range(16, 32))] * 32,
    "votes": [7] * 100,
    "mirror": [t ^ 127 for t in range(256)],
    "atomic": [256],
    "vectors": [t ^ 3 for t in range(256)],
    "roundings": [2050, 2050, -2050, 65504, -258, -2, 2],
    "architecture": [900],
    "dynamic": [2 * (255 - t) for t in range(256)],
    "lambda": [-t for t in range(256)],
    "by_address": [2 * (-2 * (2 * t + 1) + 1) + 1 for t in range(256)],
    "own_function": [1],
    "other_function": [2],
}
FAULTS = {
    "read_outside": "reads outside",
    "write_outside": "writes outside",
    "shared_outside": "writes outside",
    "from_host": "writes outside",
    "no_atomic": "without an atomic",
    "missed_barrier": "reach a barrier",
    "too_many_threads": "invalid configuration",
}
TORCH = """
import copy, io, pytest, torch

x = torch.rand(2, 2, 6, 6, device="cuda", requires_grad=True)
assert torch.cuda.is_available() and x.is_cuda and isinstance(x, torch.cuda.FloatTensor)
layer = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.BatchNorm2d(3))
on_cpu = copy.deepcopy(layer)(x.cpu())
torch.testing.assert_close(layer.cuda()(x).cpu(), on_cpu)
with torch.autocast("cuda"), torch.cuda.stream(torch.cuda.Stream()), torch.cuda.device(0):
    y = x @ x
y.sum().backward()
assert y.dtype == torch.float16 and x.grad.is_cuda
torch.save(x.mT, file := io.BytesIO())
loaded = torch.load(io.BytesIO(file.getvalue()))
assert loaded.is_cuda and loaded.stride() == x.mT.stride() and torch.equal(loaded, x.mT)
out = torch.empty(0, device="cuda")
assert torch.cat([x.detach()] * 2, out=out) is out and torch.equal(out[2:], x)
with pytest.raises(RuntimeError, match="same device"):
    x + torch.ones(6)
print("done")
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("emulator")
    script, names = Path(__file__).with_name("run_kernels.py"), [*VALUES, *FAULTS]
    with pytest.MonkeyPatch.context() as patch:
        isolate(folder, patch)
        printed = python_on_stand_in(script, folder, *names, "no_barrier", "ptx", device="cuda")
        return json.loads(printed) | {"torch": python_on_stand_in("-c", TORCH, device="cuda")}


@pytest.mark.parametrize("name", VALUES)
def test_a_sound_kernel_gives_its_values_in_both_orders(runs, name):
    expected = VALUES[name] + list(range(len(VALUES[name]), 256))
    supported = {"unsupported": "", "is_too_large": False}
    for run in runs[name]:
        assert 0 < run["cost"] < 0.2
        sound = {"values": expected, "error": 0, "faults": [], "cost": run["cost"]}
        assert run == sound | supported


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_noticed(runs, name):
    for run in runs[name]:
        (fault,) = run["faults"]
        assert FAULTS[name] in fault
        assert run["error"] == {"too_many_threads": 9, "from_host": 700}.get(name, 0)


def test_a_race_depends_on_the_order(runs):
    forward, backward = runs["no_barrier"]
    assert forward["values"] != backward["values"]


def test_many_small_launches_are_stopped_and_the_next_call_goes_on(runs):
    run = runs["endless"]
    assert run["is_too_large"] and 10_000 < run["launches"] < 100_000 and run["goes_on"] == 256


def test_inline_ptx_is_named(runs):
    assert runs["ptx"][0]["unsupported"] == "inline PTX"


def test_half_and_bfloat16_round_as_torchs(runs):
    assert runs["narrow"] is True


def test_torch_has_a_cuda_device(runs):
    assert runs["torch"] == "done\n"

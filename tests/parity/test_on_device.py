"""Parity on a real GPU, with our own op library as the project."""

import importlib.util
import os

import pytest

from backport.demo.story import Scratch
from tests.parity import toy
from tests.support.project import Project

pytestmark = [pytest.mark.slow, pytest.mark.device]

TEST = """\
import torch

from backport_ops import roi_pool


def test_shape():
    rois = torch.tensor([[0, 1, 2, 14, 11], [0, 0, 0, 19, 15], [0, 1, 2, 13, 12.0]])
    assert roi_pool(torch.randn(1, 3, 8, 10), rois, 2, 0.5).shape == (3, 3, 2, 2)
"""
KERNEL = "kernels/cuda/roi_pool.cu"


@pytest.fixture
def torch():
    if not (module := importlib.import_module("torch")).cuda.is_available():
        pytest.skip("there is no CUDA device here")
    return module


@pytest.fixture
def scratch(torch, home, tmp_path):
    scratch = Scratch(tmp_path, ["roi_pool"])
    scratch.write({"tests/test_roi_pool.py": TEST})
    scratch.project = Project(scratch.root, tmp_path / "remote.git")
    return scratch


def backported(scratch, *edits):
    """Pick a commit that adds the CUDA kernel, then verify it with these edits made by hand."""
    kernel = scratch.root / "backport_ops" / KERNEL
    text = kernel.read_text()
    os.remove(kernel)
    base = scratch.commit("Start")
    kernel.write_text(text)
    source = scratch.commit("Add the CUDA kernel")
    tree = (scratch.commit("Edit", edits) if edits else source) + "^{tree}"
    head = scratch.git("commit-tree", "-m", "Backport", "-p", base, tree)
    run = scratch.project.backport("verify", f"{base}..{head}", source, "--on", "cuda", "--json")
    print(run.out)
    return run.target


def test_a_test_for_the_cpu_is_replayed_on_the_gpu_and_compared_with_the_cpu(scratch):
    target = backported(scratch)
    row = toy.rows(target)["roi_pool", "cuda"]
    assert (target["status"], row["result"], row["required"]) == ("ready", "passed", True)
    assert "also compared with the CPU" in row["detail"]
    assert target["evidence"][0]["devices"] == ["cuda"]


@pytest.mark.parametrize(
    "edit", [("zeros(", "empty("), ("winners[i] =", "winners[i + (1L << 40)] =")]
)
def test_uninitialised_memory_and_a_fault_on_the_gpu_fail(scratch, edit):
    row = toy.rows(backported(scratch, (KERNEL, *edit)))["roi_pool", "cuda"]
    assert (row["result"], row["drift"]) == ("failed", False)


def test_new_memory_is_filled_in_the_gaps_between_live_tensors_too(torch):
    memory = importlib.import_module("backport.parity.probe.fresh_memory").FreshMemory()
    sizes = [48, 600, 5000, 300_000, 3_000_000]
    live = [torch.zeros(n, dtype=torch.uint8, device="cuda") for n in sizes * 4][::2]
    for byte in (0x7B, 0xC9):
        memory.fill(byte, "cuda")
        fresh = [torch.empty(n, dtype=torch.uint8, device="cuda") for n in sizes]
        memory.stop_filling()
        assert all(each.cpu().eq(byte).all() for each in fresh)
        assert not any(each.cpu().any() for each in live)
        del fresh

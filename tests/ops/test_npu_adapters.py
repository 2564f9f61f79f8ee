"""The NPU code, run without an NPU: compositions as they are, adapters against a stand-in."""

import re
from contextlib import nullcontext

import backport_ops
import pytest
import torch
from backport_ops.build import kernel_sources
from backport_ops.build.toolchain import find_torch_npu
from backport_ops.samples import OPS, sample_inputs

from tests.ops.cann_stand_in import PROTOTYPES, BadCall, OnKernelsOf, StandIn, check_call
from tests.ops.precompiled import build_npu
from tests.ops.support import assert_matches_reference

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(backport_ops.IS_NPU_AVAILABLE, reason="the real NPU is tested instead"),
]


@pytest.fixture(scope="session")
def stand_in():
    # test_linking.py builds this too. Its lock keeps two workers from compiling the same adapters
    # at once, and ccache then serves the stand-in.
    build_npu()
    server = StandIn()
    server.load("adapters", kernel_sources("npu"))
    return server


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("op", OPS)
def test_npu_code_matches_reference(stand_in, op, dtype):
    for sample in sample_inputs(op, dtype=dtype):
        # CANN's softmax loss takes probabilities, and these have rounded to zero.
        if op != "softmax_focal_loss" or not sample.name.startswith("saturated"):
            assert_matches_reference(op, sample, within=OnKernelsOf("PrivateUse1"))


def test_every_prototype_is_called(stand_in):
    stand_in.called.clear()
    for op in OPS:
        assert_matches_reference(op, next(sample_inputs(op)), within=OnKernelsOf("PrivateUse1"))
    assert stand_in.called == set(PROTOTYPES)


def test_float64_is_refused(stand_in):
    with OnKernelsOf("PrivateUse1"), pytest.raises(ValueError, match="an NPU does not have"):
        backport_ops.psa_mask(torch.ones(1, 1, 2, 2, dtype=torch.float64), 0, 1)


WITHOUT_ACLOP = ("deform_conv2d", "modulated_deform_conv2d", "masked_conv2d", "bezier_align")


@pytest.mark.parametrize("op", OPS)
def test_ascend_950_refuses_only_the_ops_that_need_aclop(stand_in, op, monkeypatch):
    monkeypatch.setattr(stand_in, "chip", "Ascend950PR_9599")
    stand_in.called.clear()
    refusal = "cannot run on Ascend950PR_9599: .* needs an Ascend 910.* Move the tensors to the CPU"
    refused = pytest.raises(NotImplementedError, match=refusal)
    with nullcontext() if op in WITHOUT_ACLOP else refused:
        assert_matches_reference(op, next(sample_inputs(op)), within=OnKernelsOf("PrivateUse1"))
    assert not stand_in.called


def test_every_chip_before_ascend_950_is_supported(stand_in, monkeypatch):
    def is_supported(chip):
        monkeypatch.setattr(stand_in, "chip", chip)
        try:
            with OnKernelsOf("PrivateUse1"):
                backport_ops.psa_mask(torch.ones(1, 1, 2, 2), 0, 1)
        except NotImplementedError:
            return False
        return True

    header = find_torch_npu() / "include/torch_npu/csrc/core/npu/NpuVariables.h"
    listed = re.findall(r"\bAscend\w+", header.read_text())
    chips = [*listed, "Ascend910_9599", "Ascend960"]
    assert list(filter(is_supported, chips)) == listed[: listed.index("Ascend950")]


SWAPPED_GRADIENTS = {
    '.input("grad", as_float(grad))': '.input("grad", grad_input)',
    '.output("grad_x", grad_input)': '.output("grad_x", as_float(grad))',
}


@pytest.mark.parametrize(
    ("key", "edits", "message"),
    [
        ("PrivateUse2", SWAPPED_GRADIENTS, "PoolGrad was given the wrong tensors.*grad must have"),
        ("PrivateUse3", {'"sampling_ratio"': '"sample_ratio"'}, "has no attribute sample_ratio"),
    ],
    ids=["grad and grad_x swapped", "sampling_ratio misspelled"],
)
def test_mistakes_that_compile_are_caught(stand_in, key, edits, message):
    """Both were shipped in mmcv's pull request 2501."""
    stand_in.load_mutant(key, "npu/deform_roi_pool.cpp", edits)
    sample = next(sample_inputs("deform_roi_pool"))
    with pytest.raises(BadCall, match=message):
        assert_matches_reference("deform_roi_pool", sample, within=OnKernelsOf(key))


FLOATS = torch.ones(1)
GOOD_CALL = {
    "operator": "DeformableRoiPool",
    "inputs": [("x", FLOATS), ("rois", FLOATS), ("offset", None)],
    "outputs": [("y", FLOATS)],
    "attributes": {"output_size": ("listint", [2, 2])},
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"operator": "DeformableROIPool"}, "no operator DeformableROIPool"),
        ({"inputs": [("rois", FLOATS), ("x", FLOATS), ("offset", None)]}, "has the inputs"),
        ({"inputs": [("x", FLOATS), ("rois", None), ("offset", None)]}, "needs rois"),
        ({"outputs": []}, "has the outputs"),
        ({"outputs": [("y", FLOATS.bfloat16())]}, "takes y as f16 f32"),
        ({"attributes": {"output_size": ("int", 2)}}, "takes output_size as listint, not int"),
        ({"attributes": {}}, "needs the attribute output_size"),
    ],
)
def test_each_rule_of_a_prototype_is_checked(change, message):
    check_call(**GOOD_CALL)
    with pytest.raises(BadCall, match=message):
        check_call(**{**GOOD_CALL, **change})

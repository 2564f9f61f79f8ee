"""Every kernel computes what its reference does, forward and backward."""

import backport_ops
import pytest
import torch
from backport_ops.samples import OPS, sample_inputs

from tests.ops.support import (
    TOLERANCE,
    assert_matches_reference,
    on_devices_with_float64,
    on_each_device,
)

pytestmark = pytest.mark.slow


@on_each_device
@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
@pytest.mark.parametrize("op", OPS)
def test_kernel_matches_reference(op, dtype, device):
    if device == "npu" and dtype == torch.float64:
        pytest.skip("an NPU has no float64")
    for sample in sample_inputs(op, device, dtype):
        assert_matches_reference(op, sample)


@on_devices_with_float64
@pytest.mark.parametrize("op", [op for op in OPS if op != "nms"])
def test_gradient_matches_finite_differences(op, device):
    sample = next(sample_inputs(op, device, torch.float64))
    # Atomic adds on a GPU come in any order.
    noise = 0 if device == "cpu" else 1e-12
    assert torch.autograd.gradcheck(getattr(backport_ops, op), sample.args, nondet_tol=noise)

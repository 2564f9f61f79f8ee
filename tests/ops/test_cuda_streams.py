"""The CUDA kernels run on the current stream, and on their tensors' device."""

import backport_ops
import pytest
import torch
from backport_ops.samples import OPS, sample_inputs
from torch.profiler import ProfilerActivity, profile

from tests.ops.support import CUDA, assert_matches_reference, results_and_gradients

pytestmark = [pytest.mark.slow, *CUDA.marks]


@pytest.mark.parametrize("op", OPS)
def test_results_are_right_on_a_side_stream(op):
    with torch.cuda.stream(torch.cuda.Stream()):
        for sample in sample_inputs(op, "cuda"):
            assert_matches_reference(op, sample)


def test_every_kernel_is_launched_on_the_current_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        samples = {op: next(sample_inputs(op, "cuda")) for op in OPS}
        with profile(activities=[ProfilerActivity.CUDA]) as trace:
            for op, sample in samples.items():
                results_and_gradients(getattr(backport_ops, op), sample)
            torch.cuda.synchronize()
    launches = [e for e in trace.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    ours = [event.device_resource_id for event in launches if "backport_ops" in event.name]
    torchs = {event.device_resource_id for event in launches if "at::native" in event.name}
    assert len(ours) >= 2 * len(OPS)
    assert len(torchs) == 1 and set(ours) == torchs


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("op", OPS)
def test_tensors_on_a_device_that_is_not_current(op):
    assert_matches_reference(op, next(sample_inputs(op, "cuda:1")))
    assert torch.cuda.current_device() == 0

"""The ops as torch sees them: schemas, fake kernels, autograd, autocast and torch.compile."""

import backport_ops
import pytest
import torch
import torch._inductor.config
from backport_ops.samples import OPS, Draw, Sample, sample_inputs
from torch.utils._python_dispatch import TorchDispatchMode

from tests.ops.support import (
    on_devices_with_float64,
    on_each_device,
    results_and_gradients,
)

pytestmark = pytest.mark.slow


class KernelCalls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "backport_ops":
            self.calls.append((op, args))
        return op(*args, **(kwargs or {}))


@on_each_device
@pytest.mark.parametrize("op", OPS)
def test_opcheck(op, device):
    sample = next(sample_inputs(op, device)).non_contiguous()
    with KernelCalls() as seen:
        results_and_gradients(getattr(backport_ops, op), sample)
    wanted = [op] if op == "nms" else [op, f"{op}_backward"]
    assert [kernel.name() for kernel, _ in seen.calls] == [f"backport_ops::{n}" for n in wanted]
    for kernel, args in seen.calls:
        if kernel.name().endswith("_backward"):
            args = [arg.detach() if torch.is_tensor(arg) else arg for arg in args]
        torch.library.opcheck(kernel, tuple(args))


def assert_compiles(function, sample, **options):
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, **options)
    torch.testing.assert_close(
        results_and_gradients(compiled, sample), results_and_gradients(function, sample)
    )


@on_each_device
@pytest.mark.parametrize("op", OPS)
def test_compiles_into_one_graph(op, device):
    function = getattr(backport_ops, op)
    sample = next(sample_inputs(op, device))
    assert_compiles(lambda *args: function(*args), sample, backend="aot_eager", dynamic=True)


@on_each_device
# That cache's key leaves out our fake kernels and derivatives. Compiled C++ is still reused.
@torch._inductor.config.patch(fx_graph_cache=False)
# Inductor's own few loops stay scalar. It would compile and run a probe for each vector extension.
@torch._inductor.config.patch({"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False})
def test_detection_head_compiles_with_inductor(device):
    def head(image, offset, weight, bias, boxes, scores):
        features = backport_ops.deform_conv2d(image, offset, weight, padding=1)
        features = backport_ops.fused_bias_leakyrelu(features, bias)
        detections, _ = backport_ops.nms(boxes, scores, 0.5)
        rois = torch.nn.functional.pad(detections[:, :4], (1, 0))
        return backport_ops.roi_pool(features, rois, 2).sum(0)

    draw = Draw(0)
    weights = (draw.variable(1, 2, 6, 6), draw.variable(1, 18, 6, 6), draw.variable(3, 2, 3, 3))
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [3, 2, 5, 5]])
    sample = Sample("head", (*weights, draw.variable(3), boxes, draw.uniform(3)))
    assert_compiles(head, sample.to(device, torch.float32))


CONVOLUTIONS = ("deform_conv2d", "modulated_deform_conv2d", "masked_conv2d")
LOSSES = ("sigmoid_focal_loss", "softmax_focal_loss")


@on_each_device
@pytest.mark.parametrize("given", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("op", OPS)
def test_autocast(op, given, device):
    """Convolutions run in the lower precision, losses in float32, and the rest as given."""
    function = getattr(backport_ops, op)
    sample = next(sample_inputs(op, device, given))
    expected = torch.bfloat16 if op in CONVOLUTIONS else torch.float32 if op in LOSSES else given
    with torch.autocast(device, torch.bfloat16):
        found = results_and_gradients(function, sample)
    wanted = results_and_gradients(function, sample.to(device, expected))
    assert found[0].dtype == expected
    for value, by_hand in zip(found, wanted, strict=True):
        torch.testing.assert_close(value, by_hand.to(value.dtype))


@on_each_device
@pytest.mark.parametrize("op", ["roi_pool", "deform_roi_pool", "bezier_align"])
def test_coordinates_keep_their_precision_beside_half_features(op, device):
    image, *rest = next(sample_inputs(op, device)).args
    function = getattr(backport_ops, op)
    rounded = image.bfloat16()
    assert torch.equal(function(rounded, *rest), function(rounded.float(), *rest).bfloat16())


@on_devices_with_float64
@pytest.mark.parametrize("op", ["fused_bias_leakyrelu", "psa_mask", "active_rotated_filter"])
def test_second_derivative(op, device):
    sample = next(sample_inputs(op, device, torch.float64))
    assert torch.autograd.gradgradcheck(getattr(backport_ops, op), sample.args, fast_mode=True)


def test_a_missing_second_derivative_is_an_error():
    logits, target = next(sample_inputs("sigmoid_focal_loss")).args
    loss = backport_ops.sigmoid_focal_loss(logits, target)
    (grad,) = torch.autograd.grad(loss, logits, create_graph=True)
    with pytest.raises(NotImplementedError, match="sigmoid_focal_loss_backward has no derivative"):
        grad.sum().backward()

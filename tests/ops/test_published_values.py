"""Values that others have published, for both the kernels and the references.

The numbers are the expected values in tests/test_ops of github.com/open-mmlab/mmcv at bc10b5f0c.
"""

import backport_ops
import pytest
import torch
from backport_ops import reference

from tests.ops.support import on_each_device

pytestmark = [
    pytest.mark.slow,
    on_each_device,
    pytest.mark.parametrize("ops", [backport_ops, reference], ids=["kernel", "reference"]),
]

IMAGE = [[[[1.0, 2, 5, 6], [3, 4, 7, 8], [9, 10, 13, 14], [11, 12, 15, 16]]]]


def assert_values(tensor, values):
    torch.testing.assert_close(
        tensor.detach().cpu().squeeze(), torch.tensor(values).to(tensor.dtype)
    )


def assert_value_and_gradient(function, input, value, gradient):
    output = function(input.requires_grad_())
    assert_values(output, value)
    assert_values(torch.autograd.grad(output.sum(), input)[0], gradient)


def test_nms(ops, device):
    boxes = [[6.0, 3, 8, 7], [3, 6, 9, 11], [3, 7, 10, 12], [1, 4, 13, 7]]
    scores = torch.tensor([0.6, 0.9, 0.7, 0.2], device=device)
    detections, kept = ops.nms(torch.tensor(boxes, device=device), scores, 0.3)
    assert kept.tolist() == [1, 0, 3]
    assert_values(detections, [[*boxes[1], 0.9], [*boxes[0], 0.6], [*boxes[3], 0.2]])


@pytest.mark.parametrize(
    ("op", "loss", "gradient"),
    [
        (
            "sigmoid_focal_loss",
            1.10251057,
            [[0.28808805, 0.11185755, -0.09602935], [0.11185755, -0.00657264, 0.40376765]],
        ),
        (
            "softmax_focal_loss",
            0.34956908,
            [[0.10165970, 0.03739851, -0.13905823], [0.01227554, -0.10298023, 0.09070466]],
        ),
    ],
)
def test_focal_loss(op, loss, gradient, ops, device):
    logits = torch.tensor([[1.0, 0, -1], [0, 1, 2]], device=device)
    target = torch.tensor([2, 1], device=device)
    assert_value_and_gradient(lambda x: getattr(ops, op)(x, target), logits, loss, gradient)


def test_roi_pool(ops, device):
    roi = torch.tensor([[0.0, 0, 0, 3, 3]], device=device)
    assert_value_and_gradient(
        lambda x: ops.roi_pool(x, roi, 2),
        torch.tensor(IMAGE, device=device),
        [[4, 8], [12, 16]],
        [[0, 0, 0, 0], [0, 1, 0, 1]] * 2,
    )


def test_deform_roi_pool(ops, device):
    roi = torch.tensor([[0.0, 0, 0, 1, 1]], device=device)
    assert_value_and_gradient(
        lambda x: ops.deform_roi_pool(x, roi, None, 2, 1.0, 2),
        torch.tensor([[[[1.0, 2], [3, 4]]]], device=device),
        [[1, 1.25], [1.5, 1.75]],
        [[3.0625, 0.4375], [0.4375, 0.0625]],
    )


def test_bezier_align(ops, device):
    band = torch.tensor([[0.0, 0, 0, 1, 0, 2, 0, 3, 0, 3, 3, 2, 3, 1, 3, 0, 3]], device=device)
    assert_value_and_gradient(
        lambda x: ops.bezier_align(x, band, 4, 1.0, 1, False),
        torch.tensor(IMAGE, device=device),
        [
            [1, 1.75, 3.5, 5.25],
            [2.5, 3.25, 5, 6.75],
            [6, 6.75, 8.5, 10.25],
            [9.5, 10.25, 12, 13.75],
        ],
        [[1.5625, 1.5625, 1.5625, 0.3125]] * 3 + [[0.3125, 0.3125, 0.3125, 0.0625]],
    )


def test_deform_conv2d(ops, device):
    predictor = [
        *([0.1, 0.4, 0.6, 0.1], [0.3, 0.2, 0.1, 0.3], [0.5, 0.5, 0.2, 0.8], [0.8, 0.3, 0.9, 0.1]),
        *([0.3, 0.1, 0.2, 0.5], [0.3, 0.7, 0.5, 0.3], [0.6, 0.2, 0.5, 0.3], [0.4, 0.1, 0.8, 0.4]),
    ]
    bias = [0.7, 0.1, 0.8, 0.5, 0.6, 0.5, 0.4, 0.7]

    def convolve(x):
        # On the CPU, so that a GPU's lower-precision convolution stays out of it.
        filters = torch.tensor(predictor).reshape(8, 1, 2, 2)
        offset = torch.nn.functional.conv2d(x.cpu(), filters, torch.tensor(bias)).to(device)
        return ops.deform_conv2d(x, offset, x.new_tensor([[[[0.4, 0.2], [0.1, 0.9]]]]))

    assert_value_and_gradient(
        convolve,
        torch.tensor([[[[1.0, 2, 3], [0, 1, 2], [3, 5, 2]]]], device=device),
        [[1.65, 0], [0, 0]],
        [[-0.666, 0.204, 0], [0.030, -0.416, 0.012], [0, 0.252, 0.129]],
    )

"""Bad arguments are refused with a message that names them, on every device."""

import re

import backport_ops
import pytest
import torch
from backport_ops.samples import OPS, sample_inputs

from tests.ops.support import on_accelerators, on_each_device

pytestmark = pytest.mark.slow


def holding(value, *index):
    def change(tensor):
        changed = tensor.detach().clone()
        changed[index] = value
        return changed

    return change


# The op, the position of an argument in its first sample, a change to it, and the complaint.
CHANGES = [
    ("nms", 0, lambda t: t[:, :3], "boxes must have shape (*, 4), got (90, 3)"),
    ("nms", 1, lambda t: t[:5], "scores must have shape (90), got (5)"),
    ("nms", 0, torch.Tensor.int, "boxes must be float32, float64, float16 or bfloat16, got int32"),
    ("sigmoid_focal_loss", 1, torch.Tensor.int, "target must be int64, got int32"),
    ("sigmoid_focal_loss", 1, holding(12, 3), "target[3] is 12, but input has 11 classes"),
    ("softmax_focal_loss", 1, holding(11, 0), "target[0] is 11, but input has 11 classes"),
    ("softmax_focal_loss", 0, lambda t: t[0], "input must have shape (*, *), got (11)"),
    ("roi_pool", 1, holding(2, 1, 0), "rois[1] names image 2, but input has 2 images"),
    ("roi_pool", 1, holding(-1, 0, 0), "rois[0] names image -1"),
    ("roi_pool", 1, holding(0.5, 0, 0), "rois[0] names image 0.5"),
    ("roi_pool", 1, holding(torch.inf, 2, 3), "rois[2] has the coordinate inf"),
    ("roi_pool", 1, lambda t: t[:, 1:], "rois must have shape (*, 5), got (4, 4)"),
    ("roi_pool", 0, lambda t: t[:, :, :0], "input has no pixels"),
    ("roi_pool", 2, lambda _: (2, 0), "output_size must be between 1 and"),
    ("roi_pool", 2, lambda _: (2, 2, 2), "output_size must be one number or two"),
    ("deform_roi_pool", 1, holding(torch.nan, 0, 0), "rois[0] names image nan"),
    ("deform_roi_pool", 1, holding(1e9, 1, 3), "above the limit of 1024; set sampling_ratio"),
    ("deform_roi_pool", 2, lambda t: t[:, :1], "offset must have shape (3, 2, 2, 2)"),
    ("bezier_align", 1, lambda t: t[:, :16], "beziers must have shape (*, 17)"),
    ("bezier_align", 1, holding(7, 2, 0), "beziers[2] names image 7"),
    ("bezier_align", 1, holding(1e9, 0, 1), "beziers[0] has bins of"),
    ("psa_mask", 1, lambda _: 2, "psa_type must be 0 (collect) or 1 (distribute), got 2"),
    ("psa_mask", 2, lambda _: 4, "input must have shape (2, 16, 3, 4), got (2, 9, 3, 4)"),
    ("fused_bias_leakyrelu", 1, lambda t: t[:2], "bias must have shape (3), got (2)"),
    ("fused_bias_leakyrelu", 0, lambda t: t.flatten(), "input must have shape (N, C, ...)"),
    ("deform_conv2d", 1, lambda t: t[:, :, 1:], "offset must have shape (2, 8, 3, 4)"),
    ("deform_conv2d", 2, lambda t: t[:, :1], "weight must have shape (*, 2, *, *)"),
    ("deform_conv2d", 0, lambda t: t[:, :, :1], "(2, 2, 1, 5) is too small"),
    ("modulated_deform_conv2d", 2, lambda t: t[:, 1:], "mask must have shape (2, 4, 3, 4)"),
    ("modulated_deform_conv2d", 4, lambda t: t[:1], "bias must have shape (3), got (1,)"),
    ("masked_conv2d", 4, lambda _: 0, "mask must have shape (1, 3, 4), got (1, 5, 6)"),
    ("masked_conv2d", 2, torch.Tensor.half, "weight must be float32, got float16"),
    ("active_rotated_filter", 1, holding(0, 0, 0, 0, 0), "indices holds 0, but"),
    ("active_rotated_filter", 1, holding(10, 0, 2, 2, 7), "entries are numbered 1 to 9"),
    ("active_rotated_filter", 1, lambda t: t[:, :2], "input must have shape (2, 3, 1, 2, 3)"),
]

KEYWORDS = [
    ("nms", {"offset": 2}, "offset must be 0 or 1, got 2"),
    ("sigmoid_focal_loss", {"reduction": "average"}, "reduction must be 'none', 'mean' or 'sum'"),
    ("deform_roi_pool", {"sampling_ratio": 10**6}, "sampling_ratio is 1000000, above the limit"),
    ("deform_conv2d", {"stride": 0}, "stride must be between 1 and"),
    ("deform_conv2d", {"padding": 2**62}, "padding must be between 0 and"),
    ("deform_conv2d", {"groups": 3}, "2 channels do not divide into 3 groups"),
    ("deform_conv2d", {"deform_groups": 0}, "deform_groups must be between 1 and"),
    ("deform_conv2d", {"bias": True}, "deform_conv2d has no bias"),
]


def first_arguments(op, device):
    return list(next(sample_inputs(op, device)).args)


@on_each_device
@pytest.mark.parametrize(("op", "position", "change", "message"), CHANGES)
def test_bad_argument(op, position, change, message, device):
    args = first_arguments(op, device)
    args[position] = change(args[position])
    with pytest.raises((ValueError, IndexError), match=re.escape(message)):
        getattr(backport_ops, op)(*args)


@on_each_device
@pytest.mark.parametrize(("op", "keywords", "message"), KEYWORDS)
def test_bad_setting(op, keywords, message, device):
    with pytest.raises(ValueError, match=re.escape(message)):
        getattr(backport_ops, op)(*first_arguments(op, device), **keywords)


@on_each_device
def test_background_has_no_class_weight(device):
    logits, target = torch.zeros(2, 3, device=device), torch.tensor([0, 3], device=device)
    with pytest.raises(IndexError, match=r"target\[1\] is 3, the background"):
        backport_ops.sigmoid_focal_loss(logits, target, weight=torch.ones(3, device=device))


def tensor_positions(args):
    return [position for position, arg in enumerate(args) if torch.is_tensor(arg)]


@on_each_device
@pytest.mark.parametrize("op", OPS)
def test_a_tensor_of_too_few_dimensions_is_refused_in_any_place(op, device):
    args = first_arguments(op, device)
    for position in tensor_positions(args):
        changed = [*args[:position], args[position].flatten()[0], *args[position + 1 :]]
        with pytest.raises(ValueError, match="must have shape"):
            getattr(backport_ops, op)(*changed)


@on_accelerators
@pytest.mark.parametrize("op", [op for op in OPS if op != "psa_mask"])
def test_tensors_on_two_devices(op, device):
    args = first_arguments(op, device)
    args[1] = args[1].cpu()
    with pytest.raises(ValueError, match=f"is on cpu but .* is on {device}:0"):
        getattr(backport_ops, op)(*args)


def test_sparse_tensors():
    with pytest.raises(NotImplementedError, match="nms takes dense tensors"):
        backport_ops.nms(torch.ones(2, 4).to_sparse(), torch.ones(2), 0.5)

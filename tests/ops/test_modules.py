"""The nn.Module forms, and the conveniences of the public functions."""

import backport_ops as ops
import numpy as np
import pytest
import torch
from backport_ops.samples import sample_inputs
from torch.nn import functional

pytestmark = pytest.mark.slow


def sample(op, name):
    return next(each.args for each in sample_inputs(op) if each.name == name)


@pytest.mark.parametrize(
    ("op", "name", "tensors", "module"),
    [
        ("sigmoid_focal_loss", "weighted", 2, ops.SigmoidFocalLoss),
        ("softmax_focal_loss", "weighted", 2, ops.SoftmaxFocalLoss),
        ("roi_pool", "scaled, non-square", 2, ops.RoIPool),
        ("deform_roi_pool", "scaled, non-square", 3, ops.DeformRoIPool),
        ("bezier_align", "not aligned", 2, ops.BezierAlign),
        ("psa_mask", "distribute", 1, lambda _, size: ops.PSAMask("distribute", size)),
    ],
)
def test_module_passes_its_settings_on(op, name, tensors, module):
    args = sample(op, name)
    assert torch.equal(module(*args[tensors:])(*args[:tensors]), getattr(ops, op)(*args))


def test_fused_bias_leakyrelu_learns_its_bias():
    module = ops.FusedBiasLeakyReLU(2, negative_slope=0.5, scale=2)
    module(torch.tensor([[1.0, -1]])).sum().backward()
    assert module.bias.grad.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("module", "gain"), [(ops.DeformConv2dPack, 1), (ops.ModulatedDeformConv2dPack, 0.5)]
)
def test_a_new_pack_is_a_plain_convolution_whose_offsets_can_learn(module, gain):
    settings = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 2}
    layer, image = module(4, 6, (3, 2), deform_groups=2, **settings), torch.randn(2, 4, 7, 6)
    output = layer(image)
    torch.testing.assert_close(output, gain * functional.conv2d(image, layer.weight, **settings))
    output.square().sum().backward()
    assert layer.conv_offset.weight.grad.flatten(1).any(dim=1).all()


@pytest.mark.parametrize(
    ("module", "gain"), [(ops.DeformRoIPoolPack, 1), (ops.ModulatedDeformRoIPoolPack, 0.5)]
)
def test_a_new_pooling_pack_has_no_offsets(module, gain):
    image, rois, *_ = sample("deform_roi_pool", "plain")
    layer = module((2, 3), 3, deform_fc_channels=8)
    assert torch.equal(layer(image, rois), gain * ops.deform_roi_pool(image, rois, None, (2, 3)))
    assert layer(image, rois[:0]).shape == (0, 3, 2, 3)


@pytest.mark.parametrize(
    ("module", "layers"),
    [
        (ops.DeformConv2dPack(2, 2, 1), ["weight", "conv_offset.weight", "conv_offset.bias"]),
        (ops.ModulatedDeformConv2d(2, 2, 1), ["weight", "bias"]),
        (ops.ModulatedDeformConv2d(2, 2, 1, bias=False), ["weight"]),
        (
            ops.ModulatedDeformRoIPoolPack(1, 1, 1),
            [
                f"{layer}.{name}"
                for layer in ("offset_fc.0", "offset_fc.2", "offset_fc.4", "mask_fc.0", "mask_fc.2")
                for name in ("weight", "bias")
            ],
        ),
    ],
)
def test_checkpoints_have_the_keys_of_mmcv(module, layers):
    assert list(module.state_dict()) == layers


def test_masked_module():
    layer, image, mask = ops.MaskedConv2d(2, 3, 3, 2, 1), torch.randn(1, 2, 6, 6), torch.eye(3)
    torch.testing.assert_close(layer(image, mask[None]), layer(image) * mask)
    with pytest.raises(ValueError, match="needs dilation 1"):
        ops.MaskedConv2d(2, 3, 3, dilation=2)(image, mask[None])


def test_nms_gives_numpy_for_numpy():
    boxes = np.array([[0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6]], dtype=np.float32)
    detections, kept = ops.nms(boxes[::-1], np.array([0.1, 0.9, 0.5], dtype=np.float32), 0.5)
    assert isinstance(detections, np.ndarray) and detections.dtype == np.float32
    assert kept.tolist() == [1, 0]


def test_old_keyword_names_still_work():
    with pytest.warns(DeprecationWarning, match="deformable_groups is now called deform_groups"):
        assert ops.DeformConv2dPack(2, 2, 1, deformable_groups=2).deform_groups == 2
    with pytest.warns(DeprecationWarning, match="iou_thr"):
        assert len(ops.nms(torch.tensor([[0.0, 0, 1, 1]] * 2), torch.ones(2), iou_thr=0.5)[1]) == 1


def test_a_float16_mean_does_not_overflow():
    logits = torch.full((4000, 8), 10.0, dtype=torch.float16)
    loss = ops.sigmoid_focal_loss(logits, torch.full((4000,), 8))
    assert loss.item() == pytest.approx(8 * 0.75 * 10, rel=1e-2)

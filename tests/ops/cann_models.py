"""What we take each CANN operator to compute, on CPU tensors.

A model takes the prototype's inputs by position and its attributes by name, so a tensor in the
wrong place gives a wrong result. The models record our reading of CANN; no NPU has confirmed it.
"""

import torch
from backport_ops import reference

kernels = torch.ops.backport_ops


def _labels(hot):
    return torch.where(hot.any(dim=1), hot.argmax(dim=1), hot.shape[1])


def sigmoid_focal_loss(pred, target, weight, *, gamma, alpha, reduction):
    assert reduction == "none"
    return weight * kernels.sigmoid_focal_loss(pred, _labels(target), None, gamma, alpha)


def sigmoid_focal_loss_grad(pred, target, dout, weight, *, gamma, alpha, reduction):
    assert reduction == "none"
    labels = _labels(1 - target)
    return weight * kernels.sigmoid_focal_loss_backward(dout, pred, labels, None, gamma, alpha)


def softmax_focal_loss(pred, target, weight, *, gamma, alpha, reduction):
    assert reduction == "none"
    loss = kernels.softmax_focal_loss(pred.log(), _labels(target), None, gamma, alpha)
    return weight * loss[:, None]


def softmax_focal_loss_grad(pred, target, dout, weight, *, gamma, alpha, reduction):
    assert reduction == "none"
    arguments = (pred.log(), _labels(target), None, gamma, alpha)
    return weight * kernels.softmax_focal_loss_backward(dout[:, 0], *arguments)


def non_max_suppression(boxes, scores, max_output_size, iou_threshold, score_threshold, *, offset):
    assert (scores > score_threshold).all(), "the operator would drop boxes"
    kept = kernels.nms(boxes, scores, float(iou_threshold), offset, 0, int(max_output_size))
    return torch.nn.functional.pad(kept, (0, int(max_output_size) - len(kept)), value=-1)


def _psa(kernel):
    def model(x, *, psa_type, num, h_feature, w_feature, h_mask, w_mask, half_h_mask, half_w_mask):
        assert (num, h_feature, w_feature) == (len(x), *x.shape[2:])
        assert (half_h_mask, half_w_mask) == ((h_mask - 1) // 2, (w_mask - 1) // 2)
        return kernel(x, psa_type, (h_mask, w_mask))

    return model


def roi_pooling(x, rois, count, *, pooled_h, pooled_w, spatial_scale_h, spatial_scale_w, **_):
    assert x.shape[1] % 16 == 0 and spatial_scale_h == spatial_scale_w
    return kernels.roi_pool(x, rois, (pooled_h, pooled_w), spatial_scale_h)


def roi_pooling_grad(grad, x, rois, count, argmax, *, pooled_h, pooled_w, spatial_scale_h, **_):
    assert grad.shape[1:3] == (pooled_h, pooled_w)
    grad, x, argmax = (tensor.movedim(3, 1) for tensor in (grad, x, argmax))
    return kernels.roi_pool_backward(grad, rois, argmax, x.shape, spatial_scale_h).movedim(1, 3)


def deformable_roi_pool(x, rois, offset, *, output_size, spatial_scale, sampling_ratio, gamma):
    settings = (output_size, spatial_scale, sampling_ratio, gamma)
    return kernels.deform_roi_pool(x, rois, offset, *settings)


def deformable_roi_pool_grad(
    grad, x, rois, offset, *, output_size, spatial_scale, sampling_ratio, gamma
):
    offset = x.new_zeros(len(rois), 2, *output_size) if offset is None else offset
    settings = (output_size, spatial_scale, sampling_ratio, gamma)
    return kernels.deform_roi_pool_backward(grad, x, rois, offset, *settings)


def fused_bias_leaky_relu(x, bias, *, negative_slope, scale):
    assert bias.shape == x.shape
    return reference.fused_bias_leakyrelu(x + bias, None, negative_slope, scale)


def fused_bias_leaky_relu_grad(y_grad, features, *, negative_slope, scale):
    return torch.where(features > 0, y_grad, y_grad * negative_slope) * scale


OPERATORS = {
    "SigmoidFocalLoss": sigmoid_focal_loss,
    "SigmoidFocalLossGrad": sigmoid_focal_loss_grad,
    "SoftmaxFocalLoss": softmax_focal_loss,
    "SoftmaxFocalLossGrad": softmax_focal_loss_grad,
    "NonMaxSuppressionV3": non_max_suppression,
    "PSAMask": _psa(kernels.psa_mask),
    "PSAMaskGrad": _psa(kernels.psa_mask_backward),
    "RoiPoolingWithArgMax": roi_pooling,
    "RoiPoolingGradWithArgMax": roi_pooling_grad,
    "DeformableRoiPool": deformable_roi_pool,
    "DeformableRoiPoolGrad": deformable_roi_pool_grad,
    "FusedBiasLeakyRelu": fused_bias_leaky_relu,
    "FusedBiasLeakyReluGrad": fused_bias_leaky_relu_grad,
    "ActiveRotatedFilter": kernels.active_rotated_filter,
    "ActiveRotatedFilterGrad": kernels.active_rotated_filter_backward,
}


def _convolution(input, weight, offsets, kernel, stride, padding, dilation, *groups_modulated):
    """The kernel's arguments for those of torch_npu's wrappers, and the order of CANN's offsets."""
    groups, deform_groups, modulated = groups_modulated
    assert modulated and list(kernel) == list(weight.shape[2:])
    assert stride[:2] == dilation[:2] == [1, 1] and padding[::2] == padding[1::2]
    sites = offsets.shape[1] // 3
    y_then_x = torch.tensor([[sites + site, site] for site in range(sites)]).flatten()
    tensors = (input, offsets[:, y_then_x], offsets[:, 2 * sites :], weight)
    return (*tensors, stride[2:], padding[::2], dilation[2:], groups, deform_groups), y_then_x


def npu_deformable_conv2d(input, weight, offsets, bias, *settings):
    assert bias is None
    arguments, _ = _convolution(input, weight, offsets, *settings)
    # The second result is only ever handed back, so any recognisable tensor will do.
    return kernels.modulated_deform_conv2d(*arguments), torch.tensor(-1.0)


def npu_deformable_conv2dbk(input, grad, patches, weight, offsets, *settings):
    assert patches.dim() == 0
    arguments, y_then_x = _convolution(input, weight, offsets, *settings)
    of_input, of_offset, of_mask, of_weight = kernels.modulated_deform_conv2d_backward(
        grad, *arguments
    )
    of_offsets = torch.cat([of_offset[:, y_then_x.argsort()], of_mask], dim=1)
    return of_input, of_weight, of_offsets, grad.sum((0, 2, 3))


WRAPPERS = (npu_deformable_conv2d, npu_deformable_conv2dbk)

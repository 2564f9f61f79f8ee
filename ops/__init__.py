"""Detection ops for CPU, CUDA and Ascend NPU, with the interface of `mmcv.ops`.

A backend's kernels are built and loaded when an op first meets one of its tensors.
"""

from .active_rotated_filter import active_rotated_filter
from .bezier_align import BezierAlign, bezier_align
from .build import BuildError
from .deform_conv2d import (
    DeformConv2d,
    DeformConv2dPack,
    ModulatedDeformConv2d,
    ModulatedDeformConv2dPack,
    deform_conv2d,
    modulated_deform_conv2d,
)
from .deform_roi_pool import (
    DeformRoIPool,
    DeformRoIPoolPack,
    ModulatedDeformRoIPoolPack,
    deform_roi_pool,
)
from .devices import IS_CUDA_AVAILABLE, IS_NPU_AVAILABLE
from .focal_loss import SigmoidFocalLoss, SoftmaxFocalLoss, sigmoid_focal_loss, softmax_focal_loss
from .fused_bias_leakyrelu import FusedBiasLeakyReLU, fused_bias_leakyrelu
from .masked_conv2d import MaskedConv2d, masked_conv2d
from .nms import nms
from .psa_mask import PSAMask, psa_mask
from .roi_pool import RoIPool, roi_pool

__all__ = [
    "IS_CUDA_AVAILABLE",
    "IS_NPU_AVAILABLE",
    "BezierAlign",
    "BuildError",
    "DeformConv2d",
    "DeformConv2dPack",
    "DeformRoIPool",
    "DeformRoIPoolPack",
    "FusedBiasLeakyReLU",
    "MaskedConv2d",
    "ModulatedDeformConv2d",
    "ModulatedDeformConv2dPack",
    "ModulatedDeformRoIPoolPack",
    "PSAMask",
    "RoIPool",
    "SigmoidFocalLoss",
    "SoftmaxFocalLoss",
    "active_rotated_filter",
    "bezier_align",
    "deform_conv2d",
    "deform_roi_pool",
    "fused_bias_leakyrelu",
    "masked_conv2d",
    "modulated_deform_conv2d",
    "nms",
    "psa_mask",
    "roi_pool",
    "sigmoid_focal_loss",
    "softmax_focal_loss",
]

"""Each op in plain PyTorch, with the public function's arguments. No kernel is used.

These are the oracle: slow, differentiated by autograd, and happiest in float64.
"""

from .active_rotated_filter import active_rotated_filter
from .bezier_align import bezier_align
from .deform_conv2d import deform_conv2d, modulated_deform_conv2d
from .deform_roi_pool import deform_roi_pool
from .focal_loss import sigmoid_focal_loss, softmax_focal_loss
from .fused_bias_leakyrelu import fused_bias_leakyrelu
from .masked_conv2d import masked_conv2d
from .nms import nms
from .psa_mask import psa_mask
from .roi_pool import roi_pool

__all__ = [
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

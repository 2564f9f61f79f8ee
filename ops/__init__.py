"""Detection ops for CPU, CUDA and Ascend NPU, with the interface of `mmcv.ops`.

A backend's kernels are built and loaded when an op first meets one of its tensors.
"""

from .build import BuildError
from .devices import IS_CUDA_AVAILABLE, IS_NPU_AVAILABLE
from .focal_loss import SigmoidFocalLoss, SoftmaxFocalLoss, sigmoid_focal_loss, softmax_focal_loss
from .nms import nms

__all__ = [
    "IS_CUDA_AVAILABLE",
    "IS_NPU_AVAILABLE",
    "BuildError",
    "SigmoidFocalLoss",
    "SoftmaxFocalLoss",
    "nms",
    "sigmoid_focal_loss",
    "softmax_focal_loss",
]

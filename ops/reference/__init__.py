"""Each op in plain PyTorch, with the public function's arguments. No kernel is used.

These are the oracle: slow, differentiated by autograd, and happiest in float64.
"""

from .focal_loss import sigmoid_focal_loss, softmax_focal_loss
from .nms import nms

__all__ = ["nms", "sigmoid_focal_loss", "softmax_focal_loss"]

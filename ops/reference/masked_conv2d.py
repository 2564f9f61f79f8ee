"""Reference for `masked_conv2d`."""

from torch import Tensor
from torch.nn import functional

from .._arguments import IntOrPair


def masked_conv2d(
    features: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    padding: IntOrPair = 0,
    stride: IntOrPair = 1,
) -> Tensor:
    """The whole convolution, with zeros where the mask is not positive."""
    return functional.conv2d(features, weight, bias, stride, padding).where(mask[:, None] > 0, 0)

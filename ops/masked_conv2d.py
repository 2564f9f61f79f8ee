"""Masked convolution, as Guided Anchoring (Wang et al., 2019) uses it."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from ._arguments import IntOrPair, pair
from ._library import define


def _gradients(
    grad: Tensor,
    features: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *settings: Any,
) -> list[Tensor | None]:
    grad_features, grad_weight = _backward(grad, features, mask, weight, *settings)
    grad_bias = None if bias is None else grad.where(mask.unsqueeze(1), 0).sum((0, 2, 3))
    return [grad_features, None, grad_weight, grad_bias]


_backward = define(
    "masked_conv2d_backward(Tensor grad, Tensor features, Tensor mask, Tensor weight, "
    "int[] padding, int[] stride) -> (Tensor, Tensor)",
    fake=lambda grad, features, mask, weight, *_: (
        features.new_empty(features.shape),
        weight.new_empty(weight.shape),
    ),
)
_masked_conv2d: Callable[..., Tensor] = define(
    "masked_conv2d(Tensor features, Tensor mask, Tensor weight, Tensor? bias, int[] padding, "
    "int[] stride) -> Tensor",
    fake=lambda features, mask, weight, *_: features.new_empty(
        (features.shape[0], weight.shape[0], *mask.shape[1:])
    ),
    backward=_gradients,
    autocast="lower",
)


def masked_conv2d(
    features: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    padding: IntOrPair = 0,
    stride: IntOrPair = 1,
) -> Tensor:
    """A convolution that is computed only where `mask` is positive, and is zero elsewhere.

    `mask` is (N, height, width), with the sizes of the output.
    """
    settings = (pair("padding", padding), pair("stride", stride))
    return _masked_conv2d(features, mask > 0, weight, bias, *settings)


class MaskedConv2d(nn.Conv2d):
    """A Conv2d that takes a mask. Without one it is an ordinary Conv2d."""

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return super().forward(input)
        plain = self.dilation == (1, 1) and self.groups == 1 and self.padding_mode == "zeros"
        if not plain or isinstance(self.padding, str):
            raise ValueError(
                "with a mask, MaskedConv2d needs dilation 1, groups 1 and zero padding given as "
                f"numbers, but it is {self}"
            )
        return masked_conv2d(input, mask, self.weight, self.bias, self.padding, self.stride)

"""A bias, a leaky ReLU and a gain in one pass, as StyleGAN2 (Karras et al., 2020) uses them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ._library import define


def _save(
    output: Tensor, input: Tensor, bias: Tensor, negative_slope: float, scale: float
) -> tuple[Any, ...]:
    # The backward pass needs only the sign of input + bias. The output usually has that sign, and
    # the next layer keeps it alive anyway.
    if negative_slope >= 0 and scale > 0:
        return output, bias.dtype, negative_slope, scale
    positive = input + bias.reshape(-1, *[1] * (input.dim() - 2)) > 0
    return positive.to(input.dtype), bias.dtype, negative_slope, scale


def _gradients(
    grad: Tensor, features: Tensor, bias_dtype: torch.dtype, *settings: float
) -> list[Tensor]:
    grad_input = _backward(grad, features, *settings)
    others = [0, *range(2, grad.dim())]
    return [grad_input, grad_input.sum(others, dtype=torch.promote_types(grad.dtype, bias_dtype))]


# Linear in `grad`, so it is its own derivative. Gradient penalties need that.
_backward: Callable[..., Tensor] = define(
    "fused_bias_leakyrelu_backward(Tensor grad, Tensor features, float negative_slope, "
    "float scale) -> Tensor",
    fake=lambda grad, *_: grad.new_empty(grad.shape),
    save=lambda output, grad, *rest: rest,
    backward=lambda grad, *rest: [_backward(grad, *rest)],
)
_activate: Callable[..., Tensor] = define(
    "fused_bias_leakyrelu(Tensor input, Tensor bias, float negative_slope, float scale) -> Tensor",
    fake=lambda input, *_: input.new_empty(input.shape),
    save=_save,
    backward=_gradients,
)


def fused_bias_leakyrelu(
    input: Tensor, bias: Tensor | None, negative_slope: float = 0.2, scale: float = 2**0.5
) -> Tensor:
    """`scale * leaky_relu(input + bias)` for `input` (N, C, ...) and `bias` (C,)."""
    if bias is None:
        bias = input.new_zeros(input.shape[1:2])
    return _activate(input, bias, negative_slope, scale)


class FusedBiasLeakyReLU(nn.Module):
    """`fused_bias_leakyrelu` with a learned bias."""

    def __init__(
        self, num_channels: int, negative_slope: float = 0.2, scale: float = 2**0.5
    ) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(num_channels))
        self.negative_slope = negative_slope
        self.scale = scale

    def forward(self, input: Tensor) -> Tensor:
        return fused_bias_leakyrelu(input, self.bias, self.negative_slope, self.scale)

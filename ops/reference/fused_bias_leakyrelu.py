"""Reference for `fused_bias_leakyrelu`."""

from torch import Tensor
from torch.nn import functional

from ._precision import widen


def fused_bias_leakyrelu(
    input: Tensor, bias: Tensor | None, negative_slope: float = 0.2, scale: float = 2**0.5
) -> Tensor:
    """The three steps, one after another."""
    shifted = widen(input)
    if bias is not None:
        shifted = (shifted.movedim(1, -1) + bias).movedim(-1, 1)
    return (scale * functional.leaky_relu(shifted, negative_slope)).to(input.dtype)

"""References for `deform_conv2d` and `modulated_deform_conv2d`."""

from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from .._arguments import IntOrPair, pair
from ._bilinear import sample_with_zeros
from ._precision import widen


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    dilation: IntOrPair = 1,
    groups: int = 1,
    deform_groups: int = 1,
    bias: bool = False,
    im2col_step: int = 32,
) -> Tensor:
    """The modulated form with a mask of ones."""
    ones = torch.ones_like(offset[:, ::2])
    settings = (stride, padding, dilation, groups, deform_groups)
    return modulated_deform_conv2d(input, offset, ones, weight, None, *settings)


def modulated_deform_conv2d(
    input: Tensor,
    offset: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    dilation: IntOrPair = 1,
    groups: int = 1,
    deform_groups: int = 1,
) -> Tensor:
    """For each tap, resamples the images where it lands and applies a 1 x 1 convolution."""
    step, margin, gap = pair("stride", stride), pair("padding", padding), pair("dilation", dilation)
    moves = torch.unflatten(widen(offset), 1, (deform_groups, *weight.shape[2:], 2))
    scales = torch.unflatten(mask.to(moves), 1, (deform_groups, *weight.shape[2:]))
    images = torch.unflatten(input.to(moves), 1, (deform_groups, input.shape[1] // deform_groups))
    height, width = offset.shape[2:]
    top = torch.arange(height).to(moves)[:, None] * step[0] - margin[0]
    left = torch.arange(width).to(moves) * step[1] - margin[1]

    output = moves.new_zeros(len(input), len(weight), height, width)
    for i, j in product(range(weight.shape[2]), range(weight.shape[3])):
        sampled = images.new_zeros(*images.shape[:3], height, width)
        for n, group in product(range(len(input)), range(deform_groups)):
            dy, dx = moves[n, group, i, j]
            values = sample_with_zeros(
                images[n, group], top + i * gap[0] + dy, left + j * gap[1] + dx
            )
            sampled[n, group] = values * scales[n, group, i, j]
        tap = weight[:, :, i, j, None, None].to(moves)
        output = output + functional.conv2d(sampled.flatten(1, 2), tap, groups=groups)
    return (output if bias is None else output + bias[:, None, None]).to(offset.dtype)

"""Reference for `psa_mask`."""

import torch
from torch import Tensor

from .._arguments import IntOrPair, pair


def psa_mask(input: Tensor, psa_type: int, mask_size: IntOrPair) -> Tensor:
    """Looks up, for every pair of pixels, the weight that one's window gives the other."""
    mask_height, mask_width = pair("mask_size", mask_size)
    images, _, height, width = input.shape
    pixel = torch.arange(height * width, device=input.device)
    y, x = pixel // width, pixel % width
    row = y[:, None] - y + (mask_height - 1) // 2
    column = x[:, None] - x + (mask_width - 1) // 2
    reached = (row >= 0) & (row < mask_height) & (column >= 0) & (column < mask_width)
    channel = (row * mask_width + column).where(reached, 0)
    matrix = input.flatten(2)[:, channel, pixel].where(reached, 0)
    return (matrix.mT if psa_type == 1 else matrix).reshape(images, height * width, height, width)

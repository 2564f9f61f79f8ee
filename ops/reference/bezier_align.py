"""Reference for `bezier_align`."""

import torch
from torch import Tensor

from .._arguments import IntOrPair, pair
from ._bilinear import bin_means
from ._precision import widen


def bezier_align(
    input: Tensor,
    beziers: Tensor,
    output_size: IntOrPair,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = True,
) -> Tensor:
    """Centres each bin on a point between the two curves, and averages samples in it."""
    rows, columns = pair("output_size", output_size)
    images = widen(input)
    along = torch.arange(columns).to(images)[:, None] / columns
    down = torch.arange(rows).to(images)[:, None, None] / rows
    output = images.new_zeros(len(beziers), input.shape[1], rows, columns)
    for region, bezier in enumerate(beziers.detach().to(images)):
        points = bezier[1:].reshape(8, 2).flip(1) * spatial_scale
        upper, lower = points[:4], points[4:].flip(0)
        centres = _curve(upper, along).lerp(_curve(lower, along), down) - (0.5 if aligned else 0)
        extent = (upper[3] - upper[0]).abs().maximum((lower[3] - lower[0]).abs())
        size = extent.clamp(min=0 if aligned else 1) / extent.new_tensor([rows, columns])
        top, left = (centres - size / 2).unbind(-1)
        output[region] = bin_means(images[int(bezier[0])], top, left, size, sampling_ratio)
    return output.to(input.dtype)


def _curve(controls: Tensor, along: Tensor) -> Tensor:
    """De Casteljau's construction."""
    points = controls[:, None]
    while len(points) > 1:
        points = points[:-1].lerp(points[1:], along)
    return points[0]

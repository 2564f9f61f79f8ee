"""Reference for `deform_roi_pool`."""

import torch
from torch import Tensor

from .._arguments import IntOrPair, pair
from ._bilinear import bin_means
from ._precision import widen


def deform_roi_pool(
    input: Tensor,
    rois: Tensor,
    offset: Tensor | None,
    output_size: IntOrPair,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    gamma: float = 0.1,
) -> Tensor:
    """Divides each region into bins, moves them, and averages samples in each."""
    rows, columns = pair("output_size", output_size)
    images = widen(input)
    shifts = images.new_zeros(len(rois), 2, rows, columns) if offset is None else offset.to(images)
    row, column = torch.arange(rows).to(images)[:, None], torch.arange(columns).to(images)
    output = images.new_zeros(len(rois), input.shape[1], rows, columns)
    for region, roi in enumerate(rois.detach().to(images)):
        x1, y1, x2, y2 = roi[1:] * spatial_scale - 0.5
        top = y1 + (y2 - y1) * (row / rows + gamma * shifts[region, 1])
        left = x1 + (x2 - x1) * (column / columns + gamma * shifts[region, 0])
        size = torch.stack([(y2 - y1) / rows, (x2 - x1) / columns])
        output[region] = bin_means(images[int(roi[0])], top, left, size, sampling_ratio)
    return output.to(input.dtype)

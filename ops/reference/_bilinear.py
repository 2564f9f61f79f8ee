"""Bilinear sampling for the references."""

import torch
from torch import Tensor
from torch.nn import functional


def _interpolate(image: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """(C, H, W) at points that have a pixel on every side, as (C, *points)."""
    row, column = y.floor().long(), x.floor().long()
    upper = image[:, row, column].lerp(image[:, row, column + 1], x - column)
    lower = image[:, row + 1, column].lerp(image[:, row + 1, column + 1], x - column)
    return upper.lerp(lower, y - row)


def sample_with_zeros(image: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Samples an image that is zero beyond its edges."""
    height, width = image.shape[1:]
    inside = (y > -1) & (y < height) & (x > -1) & (x < width)
    framed = functional.pad(image, (1, 2, 1, 2))
    return _interpolate(framed, y.where(inside, 0) + 1, x.where(inside, 0) + 1) * inside


def sample_with_edges(image: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Samples an image whose edge pixels reach one pixel further out, as RoIAlign does."""
    height, width = image.shape[1:]
    inside = (y >= -1) & (y <= height) & (x >= -1) & (x <= width)
    rows = torch.arange(-1, height + 2, device=image.device).clamp(0, height - 1)
    columns = torch.arange(-1, width + 2, device=image.device).clamp(0, width - 1)
    framed = image[:, rows][:, :, columns]
    return _interpolate(framed, y.where(inside, 0) + 1, x.where(inside, 0) + 1) * inside


def bin_means(image: Tensor, top: Tensor, left: Tensor, size: Tensor, ratio: int) -> Tensor:
    """The mean sample of each bin. `top` and `left` are (rows, columns); `size` is (y, x)."""
    down, across = (ratio if ratio > 0 else max(int(side.ceil()), 0) for side in size)
    y = top[:, :, None, None] + size[0] * _midpoints(down, top)[:, None]
    x = left[:, :, None, None] + size[1] * _midpoints(across, left)
    return sample_with_edges(image, y, x).sum((-2, -1)) / max(down * across, 1)


def _midpoints(count: int, like: Tensor) -> Tensor:
    return (torch.arange(count).to(like) + 0.5) / count

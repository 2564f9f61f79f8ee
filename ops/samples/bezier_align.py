"""Samples for `bezier_align`."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ._sample import Draw, Sample


def bands(draw: Draw, count: int, images: int, width: float, wobble: float) -> Tensor:
    """Bands about `width` long and half as high, with control points moved by about `wobble`."""
    x = torch.tensor([0.0, 1, 2, 3, 3, 2, 1, 0]) / 3
    y = torch.tensor([0.1, 0.1, 0.1, 0.1, 0.6, 0.6, 0.6, 0.6])
    points = torch.stack([x, y], dim=1).flatten() * width + draw.normal(count, 16, scale=wobble)
    return torch.column_stack([draw.integers(count, high=images), points])


def bezier_align(draw: Draw) -> Iterator[Sample]:
    image, deep = draw.variable(2, 3, 7, 9), draw.variable(2, 37, 7, 9)
    yield Sample("plain", (image, bands(draw, 3, 2, 8, 1), (2, 3)))
    yield Sample("scaled, fixed samples", (deep, bands(draw, 6, 2, 32, 3), (3, 5), 0.25, 2))
    yield Sample("not aligned", (image, bands(draw, 4, 2, 8, 0.3), 3, 1.0, 0, False))
    yield Sample("out of bounds", (image, bands(draw, 6, 2, 16, 7), (2, 4)))
    yield Sample("level, so without height", (image, bands(draw, 2, 2, 8, 0), 2))
    yield Sample("a point", (image, torch.ones(1, 17), 2, 1.0, 1))
    yield Sample("empty", (image, torch.zeros(0, 17), 2))

"""Samples for `masked_conv2d`."""

from collections.abc import Iterator

import torch

from ._sample import Draw, Sample


def masked_conv2d(draw: Draw) -> Iterator[Sample]:
    image, weight, bias = draw.variable(1, 3, 5, 6), draw.variable(4, 3, 3, 3), draw.variable(4)
    yield Sample("plain", (image, draw.normal(1, 5, 6), weight, bias, 1))
    yield Sample("no padding or bias", (image, draw.normal(1, 3, 4) > 0, weight, None))
    batch, wide = draw.variable(3, 18, 7, 9), draw.variable(5, 18, 2, 3)
    strided = (batch, draw.normal(3, 4, 11), wide, draw.variable(5), (1, 2), (2, 1))
    yield Sample("batch, non-square, strided", strided)
    yield Sample("windows out of bounds", (image, torch.ones(1, 11, 12), weight, bias, 4))
    yield Sample("mask tied with zero", (image, torch.zeros(1, 5, 6), weight, bias, 1))
    yield Sample("empty", (draw.variable(0, 3, 5, 6), torch.ones(0, 5, 6), weight, bias, 1))

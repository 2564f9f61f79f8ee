"""Samples for `fused_bias_leakyrelu`."""

from collections.abc import Iterator

import torch

from ._sample import Draw, Sample


def fused_bias_leakyrelu(draw: Draw) -> Iterator[Sample]:
    image, bias = draw.variable(2, 3, 4, 5), draw.variable(3)
    yield Sample("plain", (image, bias))
    yield Sample("rows of features", (draw.variable(5, 19), draw.variable(19), 0.1, 1.0))
    yield Sample("volume", (draw.variable(2, 3, 7, 5, 9), bias, 0.0, 3.0))
    yield Sample("no bias", (image, None))
    yield Sample("negative slope below zero", (image, bias, -0.5))
    yield Sample("negative scale", (image, bias, 0.2, -2.0))
    ones = torch.ones(2, 3, 2, requires_grad=True)
    yield Sample("tied with zero", (ones, torch.tensor([-1.0, 0, -2], requires_grad=True)))
    yield Sample("empty", (draw.variable(0, 3, 4), bias))

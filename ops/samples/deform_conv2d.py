"""Samples for `deform_conv2d` and `modulated_deform_conv2d`."""

from collections.abc import Iterator

import torch

from ._sample import Draw, Sample


def deform_conv2d(draw: Draw) -> Iterator[Sample]:
    image, weight = draw.variable(2, 2, 4, 5), draw.variable(3, 2, 2, 2)
    yield Sample("plain", (image, draw.variable(2, 8, 3, 4), weight))
    tensors = (draw.variable(2, 3, 9, 8), draw.variable(2, 12, 5, 8), draw.variable(4, 3, 2, 3))
    yield Sample("non-square", (*tensors, (2, 1), (1, 2), (1, 2)))
    tensors = (draw.variable(3, 42, 5, 4), draw.variable(3, 54, 5, 4), draw.variable(6, 21, 3, 3))
    yield Sample("groups across deformable groups", (*tensors, 1, 1, 1, 2, 3))
    tensors = (draw.variable(1, 40, 4, 4), draw.variable(1, 8, 3, 3), draw.variable(40, 1, 2, 2))
    yield Sample("depthwise", (*tensors, 1, 0, 1, 40, 1))
    yield Sample("out of bounds", (image, draw.variable(2, 8, 3, 4, scale=5), weight))
    whole = draw.normal(2, 8, 3, 4, scale=1.5).round()
    yield Sample("taps on pixel centres", (image, whole.clone().requires_grad_(), weight))
    extremes = torch.tensor([0.25, 3e4, -3e4, torch.inf, -torch.inf, torch.nan, 0.5, -0.75])
    wild = extremes[draw.integers(2, 8, 3, 4, high=8)].requires_grad_()
    yield Sample("offsets that are not finite", (image, wild, weight))
    tensors = (draw.variable(1, 2, 1, 2), draw.variable(1, 18, 1, 2), draw.variable(2, 2, 3, 3))
    yield Sample("image smaller than the kernel", (*tensors, 1, 1))
    yield Sample("empty", (draw.variable(0, 2, 4, 5), draw.variable(0, 8, 3, 4), weight))


def modulated_deform_conv2d(draw: Draw) -> Iterator[Sample]:
    for number, sample in enumerate(deform_conv2d(draw)):
        input, offset, weight, *settings = sample.args
        mask = draw.uniform(*offset[:, ::2].shape).requires_grad_()
        bias = None if number % 2 else draw.variable(len(weight))
        yield Sample(sample.name, (input, offset, mask, weight, bias, *settings))

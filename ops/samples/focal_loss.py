"""Samples for `sigmoid_focal_loss` and `softmax_focal_loss`."""

from collections.abc import Iterator

import torch

from ._sample import Draw, Sample


def _either_loss(draw: Draw) -> Iterator[Sample]:
    logits, target = draw.variable(7, 11, scale=2), draw.integers(7, high=11)
    yield Sample("plain", (logits, target))
    yield Sample("weighted", (logits, target, 1.5, 0.4, draw.uniform(11, high=2), "none"))
    yield Sample("cross entropy", (logits, target, 0.0, 0.5, None, "sum"))
    yield Sample("gamma below one", (logits, target, 0.5, 0.25, None, "none"))
    yield Sample("tied logits", (torch.zeros(7, 11, requires_grad=True), target))
    saturated = torch.tensor([[90.0, -90, 0], [-200, 200, 30], [20, -20, 1]], requires_grad=True)
    yield Sample("saturated", (saturated, torch.tensor([0, 0, 1]), 2.0, 0.25, None, "none"))
    many = (draw.variable(300, 81), draw.integers(300, high=81))
    yield Sample("many classes", (*many, 2.0, 0.25, None, "none"))
    yield Sample("empty", (draw.variable(0, 4), target[:0], 2.0, 0.25, None, "sum"))


def sigmoid_focal_loss(draw: Draw) -> Iterator[Sample]:
    yield from _either_loss(draw)
    yield Sample("background", (draw.variable(4, 3), torch.tensor([3, 0, -1, 3])))
    yield Sample("one class", (draw.variable(4, 1), torch.tensor([0, 1, 1, 0])))


def softmax_focal_loss(draw: Draw) -> Iterator[Sample]:
    yield from _either_loss(draw)
    ignored = (draw.variable(4, 3), torch.tensor([-1, 2, -100, 0]))
    yield Sample("ignored rows", (*ignored, 2.0, 0.25, draw.uniform(3), "none"))
    yield Sample("one class", (draw.variable(2, 1), torch.tensor([0, 0])))

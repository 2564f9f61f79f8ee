"""Samples for `nms`."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ._sample import Draw, Sample


def _boxes(draw: Draw, count: int, extent: int) -> Tensor:
    # Whole numbers are exact in every dtype, so precision cannot move an IoU across a threshold.
    corner = draw.integers(count, 2, low=-extent, high=extent)
    return torch.cat([corner, corner + draw.integers(count, 2, low=4, high=24)], dim=1).double()


def nms(draw: Draw) -> Iterator[Sample]:
    boxes, scores = _boxes(draw, 90, 16), draw.uniform(90)
    yield Sample("plain", (boxes, scores, 0.5))
    yield Sample("offset", (boxes, scores, 0.25, 1))
    yield Sample("score threshold and limit", (boxes, scores, 0.5, 0, 0.5, 12))
    yield Sample("no score passes", (boxes, scores, 0.5, 0, 2.0))
    yield Sample("negative scores", (boxes, scores - 2, 0.25))
    yield Sample("tied scores", (boxes, (scores * 3).floor() / 4, 0.25, 0, 0.25))
    unscored = scores.where(scores < 0.8, torch.nan)
    yield Sample("scores that are NaN", (boxes, unscored, 0.25, 0, 0.25))
    half_shared = torch.tensor([[0.0, 0, 4, 2], [0, 0, 2, 2], [0, 0, 4, 2]])
    yield Sample("overlap equal to the threshold", (half_shared, torch.tensor([3.0, 2, 1]), 0.5))
    flat = torch.tensor([[1.0, 1, 1, 1], [1, 1, 1, 1], [5, 5, 2, 2], [0, 0, 6, 6]])
    yield Sample("flat and inverted boxes", (flat, draw.uniform(4), 0.0))
    yield Sample("thousands of boxes", (_boxes(draw, 4500, 60), draw.uniform(4500), 0.25))
    yield Sample("empty", (boxes[:0], scores[:0], 0.5))

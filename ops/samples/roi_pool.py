"""Samples for `roi_pool`."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ._sample import Draw, Sample


def boxes(draw: Draw, count: int, images: int, extent: float) -> Tensor:
    """Regions that start inside `extent`, and may end beyond it."""
    corner = draw.uniform(count, 2, high=extent * 0.7)
    size = draw.uniform(count, 2, low=1, high=extent * 0.6)
    return torch.column_stack([draw.integers(count, high=images), corner, corner + size])


def awkward_boxes() -> Tensor:
    """For a small image: across its edges, far outside, around it, inverted, and a point."""
    return torch.tensor(
        [
            [0, -3.3, -2.7, 4.1, 3.6],
            [1, 5.2, 3.4, 14.9, 11.3],
            [0, 40, 50, 61, 63],
            [1, -30, -20, -9, -8],
            [1, -11.3, -9.1, 23.7, 19.3],
            [0, 6.3, 5.1, 1.2, 0.7],
            [1, 2.25, 3.25, 2.25, 3.25],
        ]
    )


def roi_pool(draw: Draw) -> Iterator[Sample]:
    image, deep = draw.variable(2, 3, 7, 9), draw.variable(2, 37, 7, 9)
    yield Sample("plain", (image, boxes(draw, 4, 2, 8), 2))
    yield Sample("scaled, non-square", (image, boxes(draw, 5, 2, 32), (3, 2), 0.25))
    yield Sample("many regions and channels", (deep, boxes(draw, 24, 2, 8), (2, 3)))
    yield Sample("more bins than pixels", (image, torch.tensor([[1.0, 0, 0, 2, 1]]), 7))
    for name, values in (("few", image), ("many", deep)):
        yield Sample(f"out of bounds, {name} channels", (values, awkward_boxes(), (2, 3)))
        tied = values.detach().round().requires_grad_()
        yield Sample(f"tied, {name} channels", (tied, boxes(draw, 24, 2, 8), 2))
        odd = values.detach().where(values < 1.5, torch.nan).where(values > 0, -torch.inf)
        yield Sample(f"not finite, {name} channels", (odd, boxes(draw, 24, 2, 8), 3))
    yield Sample("empty", (image, torch.zeros(0, 5), 2))
    yield Sample("no channels", (draw.variable(2, 0, 4, 4), boxes(draw, 2, 2, 4), 2))
    wide = draw.normal(2, 37, 12, 14).round()
    odd = wide.where(wide < 2, torch.nan).where(wide > -1, -torch.inf)
    few = torch.cat([boxes(draw, 2, 2, 12), awkward_boxes()[[0, 1, 2, 5, 6]]])
    yield Sample("few regions, many channels, tied", (wide.requires_grad_(), few, (2, 3)))
    yield Sample("few regions, many channels, not finite", (odd, few, (2, 3)))

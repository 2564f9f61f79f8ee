"""Samples for `active_rotated_filter`."""

from collections.abc import Iterator

from torch import Tensor

from ._sample import Draw, Sample


def shuffles(draw: Draw, orientations: int, height: int, width: int, rotations: int) -> Tensor:
    """Indices in which each rotation is a random permutation."""
    order = draw.uniform(orientations * height * width, rotations).argsort(dim=0) + 1
    return order.reshape(orientations, height, width, rotations).int()


def active_rotated_filter(draw: Draw) -> Iterator[Sample]:
    yield Sample("plain", (draw.variable(2, 3, 1, 3, 3), shuffles(draw, 1, 3, 3, 8)))
    yield Sample("non-square", (draw.variable(5, 7, 4, 2, 3), shuffles(draw, 4, 2, 3, 3).long()))
    repeated = draw.integers(2, 2, 2, 4, low=1, high=9).int()
    yield Sample("tied places", (draw.variable(2, 2, 2, 2, 2), repeated))
    yield Sample("empty", (draw.variable(0, 3, 1, 3, 3), shuffles(draw, 1, 3, 3, 8)))

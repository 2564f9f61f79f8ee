"""Samples for `deform_roi_pool`."""

from collections.abc import Iterator

import torch

from ._sample import Draw, Sample
from .roi_pool import awkward_boxes, boxes


def deform_roi_pool(draw: Draw) -> Iterator[Sample]:
    image, rois = draw.variable(2, 3, 7, 9), boxes(draw, 3, 2, 8)
    yield Sample("plain", (image, rois, draw.variable(3, 2, 2, 2), 2))
    yield Sample("no offset", (image, rois, None, (3, 2), 1.0, 2))
    deep, offset = draw.variable(2, 37, 7, 9), draw.variable(9, 2, 2, 3)
    yield Sample("scaled, non-square", (deep, boxes(draw, 9, 2, 32), offset, (2, 3), 0.25, 3, 0.2))
    yield Sample("out of bounds", (image, awkward_boxes(), draw.variable(7, 2, 2, 3), (2, 3)))
    yield Sample("moved far", (image, rois, draw.variable(3, 2, 2, 2, scale=8), 2, 1.0, 2))
    whole = torch.tensor([[0.0, 0, 0, 4, 4], [1, -1, -1, 3, 3], [1, 6, 4, 10, 8]])
    still = torch.zeros(3, 2, 2, 2, requires_grad=True)
    yield Sample("samples on pixel centres", (image, whole, still, 2))
    yield Sample("one pixel", (draw.variable(2, 2, 1, 1), rois / 8, draw.variable(3, 2, 2, 2), 2))
    yield Sample("empty", (image, rois[:0], draw.variable(0, 2, 2, 2), 2))

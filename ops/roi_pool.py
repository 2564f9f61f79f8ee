"""RoI max pooling (Girshick, 2015)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ._arguments import IntOrPair, pair
from ._library import define


def _fake(input: Tensor, rois: Tensor, size: Sequence[int], _: float) -> tuple[Tensor, Tensor]:
    shape = (rois.shape[0], input.shape[1], *size)
    return input.new_empty(shape), input.new_empty(shape, dtype=torch.int32)


_backward = define(
    "roi_pool_backward(Tensor grad, Tensor rois, Tensor argmax, SymInt[] input_shape, "
    "float spatial_scale) -> Tensor",
    fake=lambda grad, rois, argmax, input_shape, scale: grad.new_empty(input_shape),
)
_roi_pool = define(
    "roi_pool(Tensor input, Tensor rois, int[] output_size, float spatial_scale) "
    "-> (Tensor output, Tensor argmax)",
    fake=_fake,
    save=lambda output, input, rois, size, scale: (rois, output[1], input.shape, scale),
    backward=lambda grad, *saved: [_backward(grad, *saved)],
)


def roi_pool(
    input: Tensor, rois: Tensor, output_size: IntOrPair, spatial_scale: float = 1.0
) -> Tensor:
    """The largest value in each bin of each region, as (R, C, *output_size).

    `input` is (N, C, H, W), and `rois` is (R, 5): an image's index, then x1, y1, x2, y2, both
    corners included. `spatial_scale` takes them to pixels of `input`. An empty bin gives zero.
    """
    output: Tensor = _roi_pool(input, rois, pair("output_size", output_size), spatial_scale)[0]
    return output


class RoIPool(nn.Module):
    """`roi_pool` as a module."""

    def __init__(self, output_size: IntOrPair, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size = pair("output_size", output_size)
        self.spatial_scale = float(spatial_scale)

    def forward(self, input: Tensor, rois: Tensor) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, spatial_scale={self.spatial_scale}"

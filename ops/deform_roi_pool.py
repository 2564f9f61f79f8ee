"""Deformable RoI pooling (Dai et al., 2017) and its modulated form (Zhu et al., 2019)."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from ._arguments import IntOrPair, pair
from ._library import define

_ARGUMENTS = (
    "Tensor input, Tensor rois, Tensor? offset, int[] output_size, float spatial_scale, "
    "int sampling_ratio, float gamma"
)


def _fake_backward(
    grad: Tensor, input: Tensor, rois: Tensor, offset: Tensor | None, *_: Any
) -> tuple[Tensor, Tensor]:
    grad_offset = input.new_empty(0) if offset is None else offset.new_empty(offset.shape)
    return input.new_empty(input.shape), grad_offset


def _gradients(
    grad: Tensor, input: Tensor, rois: Tensor, offset: Tensor | None, *settings: Any
) -> list[Tensor | None]:
    grad_input, grad_offset = _backward(grad, input, rois, offset, *settings)
    return [grad_input, None, None if offset is None else grad_offset]


_backward = define(
    f"deform_roi_pool_backward(Tensor grad, {_ARGUMENTS}) -> (Tensor, Tensor)", fake=_fake_backward
)
_deform_roi_pool: Callable[..., Tensor] = define(
    f"deform_roi_pool({_ARGUMENTS}) -> Tensor",
    fake=lambda input, rois, offset, size, *_: input.new_empty(
        (rois.shape[0], input.shape[1], *size)
    ),
    backward=_gradients,
)


def deform_roi_pool(
    input: Tensor,
    rois: Tensor,
    offset: Tensor | None,
    output_size: IntOrPair,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    gamma: float = 0.1,
) -> Tensor:
    """The mean of bilinear samples in each moved bin of each region, as (R, C, *output_size).

    `rois` is (R, 5): an image's index, then x1, y1, x2, y2. `offset` is (R, 2, *output_size), x
    before y, in units of `gamma` times the region's size; without it this is an aligned RoIAlign.
    A bin has `sampling_ratio` samples along a side or, if that is 0, one for each pixel.
    """
    size = pair("output_size", output_size)
    return _deform_roi_pool(input, rois, offset, size, spatial_scale, sampling_ratio, gamma)


class DeformRoIPool(nn.Module):
    """`deform_roi_pool` as a module."""

    def __init__(
        self,
        output_size: IntOrPair,
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        gamma: float = 0.1,
    ) -> None:
        super().__init__()
        self.output_size = pair("output_size", output_size)
        self.spatial_scale = float(spatial_scale)
        self.sampling_ratio = int(sampling_ratio)
        self.gamma = float(gamma)

    def forward(self, input: Tensor, rois: Tensor, offset: Tensor | None = None) -> Tensor:
        settings = (self.output_size, self.spatial_scale, self.sampling_ratio, self.gamma)
        return deform_roi_pool(input, rois, offset, *settings)


def _head(*widths: int) -> nn.Sequential:
    """Linear layers with ReLUs between them, whose output starts at zero."""
    *hidden, last = (nn.Linear(before, after) for before, after in pairwise(widths))
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(*(part for layer in hidden for part in (layer, nn.ReLU(True))), last)


class DeformRoIPoolPack(DeformRoIPool):
    """Pools once without offsets, predicts them from the result, and pools again."""

    def __init__(
        self,
        output_size: IntOrPair,
        output_channels: int,
        deform_fc_channels: int = 1024,
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        gamma: float = 0.1,
    ) -> None:
        super().__init__(output_size, spatial_scale, sampling_ratio, gamma)
        self.output_channels = output_channels
        self.deform_fc_channels = deform_fc_channels
        self._build_heads(self.output_size[0] * self.output_size[1], deform_fc_channels)

    def _build_heads(self, bins: int, hidden: int) -> None:
        self.offset_fc = _head(bins * self.output_channels, hidden, hidden, bins * 2)

    def _modulate(self, pooled: Tensor, summary: Tensor) -> Tensor:
        return pooled

    def forward(self, input: Tensor, rois: Tensor) -> Tensor:  # type: ignore[override]
        if input.dim() != 4 or input.shape[1] != self.output_channels:
            wanted = f"(*, {self.output_channels}, *, *)"
            raise ValueError(f"input must have shape {wanted}, got {tuple(input.shape)}")
        summary = super().forward(input, rois).flatten(1)
        offset = self.offset_fc(summary).unflatten(1, (2, *self.output_size))
        return self._modulate(super().forward(input, rois, offset), summary)


class ModulatedDeformRoIPoolPack(DeformRoIPoolPack):
    """Also predicts a weight between 0 and 1 for each bin."""

    def _build_heads(self, bins: int, hidden: int) -> None:
        super()._build_heads(bins, hidden)
        self.mask_fc = _head(bins * self.output_channels, hidden, bins).append(nn.Sigmoid())

    def _modulate(self, pooled: Tensor, summary: Tensor) -> Tensor:
        mask: Tensor = self.mask_fc(summary).unflatten(1, (1, *self.output_size))
        return pooled * mask

"""Sample inputs for each op: the ordinary case, and the cases that kernels get wrong."""

from collections.abc import Callable, Iterator

import torch

from . import (
    active_rotated_filter,
    bezier_align,
    deform_conv2d,
    deform_roi_pool,
    focal_loss,
    fused_bias_leakyrelu,
    masked_conv2d,
    nms,
    psa_mask,
    roi_pool,
)
from ._sample import Draw, Sample

__all__ = ["OPS", "Draw", "Sample", "sample_inputs"]

_GENERATORS: dict[str, Callable[[Draw], Iterator[Sample]]] = {
    "nms": nms.nms,
    "sigmoid_focal_loss": focal_loss.sigmoid_focal_loss,
    "softmax_focal_loss": focal_loss.softmax_focal_loss,
    "psa_mask": psa_mask.psa_mask,
    "roi_pool": roi_pool.roi_pool,
    "deform_roi_pool": deform_roi_pool.deform_roi_pool,
    "fused_bias_leakyrelu": fused_bias_leakyrelu.fused_bias_leakyrelu,
    "deform_conv2d": deform_conv2d.deform_conv2d,
    "modulated_deform_conv2d": deform_conv2d.modulated_deform_conv2d,
    "masked_conv2d": masked_conv2d.masked_conv2d,
    "bezier_align": bezier_align.bezier_align,
    "active_rotated_filter": active_rotated_filter.active_rotated_filter,
}
OPS = tuple(_GENERATORS)


def sample_inputs(
    op: str, device: str = "cpu", dtype: torch.dtype = torch.float32, seed: int = 0
) -> Iterator[Sample]:
    """Calls of the public function `op`, each also in a non-contiguous layout."""
    if op not in _GENERATORS:
        raise ValueError(f"there is no op {op!r}; choose from {', '.join(OPS)}")
    for sample in _GENERATORS[op](Draw(seed)):
        placed = sample.to(device, dtype)
        yield placed
        yield placed.non_contiguous()

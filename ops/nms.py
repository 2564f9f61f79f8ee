"""Non-maximum suppression."""

from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor

from ._arguments import formerly
from ._library import define

if TYPE_CHECKING:
    from numpy.typing import NDArray

Array = TypeVar("Array", Tensor, "NDArray[Any]")


def _fake(boxes: Tensor, *_: Any) -> Tensor:
    kept = torch.library.get_ctx().new_dynamic_size()
    return boxes.new_empty((kept,), dtype=torch.int64)


_nms = define(
    "nms(Tensor boxes, Tensor scores, float iou_threshold, int offset, float score_threshold, "
    "int max_num) -> Tensor",
    fake=_fake,
    autocast="float32",
)


@formerly("iou_thr", "iou_threshold")
def nms(
    boxes: Array,
    scores: Array,
    iou_threshold: float,
    offset: int = 0,
    score_threshold: float = 0,
    max_num: int = -1,
) -> tuple[Array, Array]:
    """Keeps each box that no kept box of a higher score overlaps by more than `iou_threshold`.

    `boxes` is (N, 4) as x1, y1, x2, y2, and a side measures `x2 - x1 + offset`. Of equal scores
    the earlier wins. `score_threshold` and `max_num` apply when they are positive.

    Returns the kept boxes with their scores, (K, 5), and their indices, best first. NumPy arrays
    give NumPy arrays.
    """
    box_tensor, score_tensor = _as_tensor(boxes), _as_tensor(scores)
    kept = _nms(box_tensor, score_tensor, iou_threshold, offset, score_threshold, max_num)
    detections = torch.cat([box_tensor[kept], score_tensor[kept].unsqueeze(1)], dim=1)
    if isinstance(boxes, Tensor):
        return detections, kept
    return detections.numpy(), kept.numpy()


def _as_tensor(array: Array) -> Tensor:
    # The copy admits read-only and reversed arrays, which torch cannot share.
    return array if isinstance(array, Tensor) else torch.from_numpy(array.copy())

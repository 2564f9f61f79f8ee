"""Reference for `nms`."""

import torch
from torch import Tensor

from ._precision import widen


def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    offset: int = 0,
    score_threshold: float = 0,
    max_num: int = -1,
) -> tuple[Tensor, Tensor]:
    """Takes the best remaining box, drops those that overlap it too much, and repeats."""
    low, high = widen(boxes.detach()).chunk(2, dim=1)
    area = (high - low + offset).prod(dim=1)
    remaining = scores.argsort(descending=True, stable=True)
    if score_threshold > 0:
        remaining = remaining[widen(scores)[remaining] > score_threshold]
    chosen = []
    while len(remaining):
        best, remaining = remaining[0], remaining[1:]
        chosen.append(int(best))
        sides = high[remaining].minimum(high[best]) - low[remaining].maximum(low[best]) + offset
        shared = sides.clamp(min=0).prod(dim=1)
        iou = shared / (area[best] + area[remaining] - shared)
        remaining = remaining[~(iou > iou_threshold)]
    limit = max_num if max_num > 0 else None
    kept = torch.tensor(chosen[:limit], dtype=torch.int64, device=boxes.device)
    return torch.column_stack([boxes[kept], scores[kept]]), kept

"""References for `sigmoid_focal_loss` and `softmax_focal_loss`."""

import torch
from torch import Tensor
from torch.nn import functional

from ._precision import widen


def sigmoid_focal_loss(
    input: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """-alpha (1 - p)^gamma log p for the target, -(1 - alpha) p^gamma log(1 - p) for the rest."""
    logits = widen(input)
    is_target = target[:, None] == torch.arange(input.shape[1], device=input.device)
    log_yes, log_no = functional.logsigmoid(logits), functional.logsigmoid(-logits)
    loss = torch.where(
        is_target,
        -alpha * (gamma * log_no).exp() * log_yes,
        -(1 - alpha) * (gamma * log_yes).exp() * log_no,
    )
    if weight is not None:
        loss = loss * weight.detach()[target, None]
    return _reduce(loss, reduction).to(input.dtype)


def softmax_focal_loss(
    input: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """-alpha (1 - p)^gamma log p, where p is the softmax at the target."""
    label = target.clamp(min=0)
    log_p = widen(input).log_softmax(dim=1).gather(1, label[:, None])[:, 0]
    # The floor keeps the power's derivative finite where p rounds to 1.
    miss = (-log_p.expm1()).clamp(min=torch.finfo(log_p.dtype).tiny)
    loss = torch.where(target >= 0, -alpha * miss**gamma * log_p, 0)
    if weight is not None:
        loss = loss * weight.detach()[label]
    return _reduce(loss, reduction).to(input.dtype)


def _reduce(loss: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return loss
    return loss.sum() / {"sum": 1, "mean": len(loss)}[reduction]

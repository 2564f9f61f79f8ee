"""Focal loss (Lin et al., 2017) over sigmoids or a softmax."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ._library import define

_ARGUMENTS = "Tensor input, Tensor target, Tensor? weight, float gamma, float alpha"


def _define_loss(name: str, fake: Callable[..., Tensor]) -> Callable[..., Tensor]:
    backward = define(
        f"{name}_backward(Tensor grad, {_ARGUMENTS}) -> Tensor",
        fake=lambda grad, input, *_: input.new_empty(input.shape),
    )
    return define(
        f"{name}({_ARGUMENTS}) -> Tensor",
        fake=fake,
        backward=lambda grad, *inputs: [backward(grad, *inputs)],
        autocast="float32",
    )


_sigmoid = _define_loss("sigmoid_focal_loss", lambda input, *_: input.new_empty(input.shape))
_softmax = _define_loss("softmax_focal_loss", lambda input, *_: input.new_empty(input.shape[:1]))


def _reduce(loss: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return loss
    if reduction not in ("mean", "sum"):
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
    # A float16 sum can overflow where the mean does not.
    total = loss.sum(dtype=torch.promote_types(loss.dtype, torch.float32))
    return (total / loss.shape[0] if reduction == "mean" else total).to(loss.dtype)


def sigmoid_focal_loss(
    input: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The focal loss of (N, C) logits, each class taken as a yes-or-no question.

    `target` holds N int64 classes; C, or a negative number, is background. `weight` (C,) scales
    a row by the weight of its target, so it admits no background. "none" gives (N, C), and
    "mean" divides the sum by N.
    """
    return _reduce(_sigmoid(input, target, weight, gamma, alpha), reduction)


def softmax_focal_loss(
    input: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The focal loss of the softmax of (N, C) logits.

    `target` holds N int64 classes; a row with a negative one has no loss. `weight` (C,) scales a
    row by the weight of its target. "none" gives (N,), and "mean" divides the sum by N.
    """
    return _reduce(_softmax(input, target, weight, gamma, alpha), reduction)


class _FocalLoss(nn.Module):
    weight: Tensor | None

    def __init__(
        self, gamma: float, alpha: float, weight: Tensor | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.gamma = gamma
        self.alpha = alpha
        self.register_buffer("weight", weight)
        self.reduction = reduction

    def _settings(self) -> tuple[Any, ...]:
        return self.gamma, self.alpha, self.weight, self.reduction

    def extra_repr(self) -> str:
        return f"gamma={self.gamma}, alpha={self.alpha}, reduction={self.reduction}"


class SigmoidFocalLoss(_FocalLoss):
    """`sigmoid_focal_loss` as a module."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return sigmoid_focal_loss(input, target, *self._settings())


class SoftmaxFocalLoss(_FocalLoss):
    """`softmax_focal_loss` as a module."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return softmax_focal_loss(input, target, *self._settings())

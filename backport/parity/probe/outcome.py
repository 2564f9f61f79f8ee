"""Copies what a call produced, and its gradients, into values that can be stored and compared."""

from __future__ import annotations

import functools
from typing import Any

import torch

from .stand_in import to_cpu
from .values import is_array, leaves, tensors

_LONGEST_MESSAGE = 200


def failure(kind: str, error: Exception) -> dict[str, Any]:
    message = (str(error).strip().splitlines() or [""])[0][:_LONGEST_MESSAGE]
    return {"error": kind, "message": message, "kernels": [], "leaves": {}, "unchanged": []}


def has_raised(outcome: dict[str, Any]) -> bool:
    """Whether the call raised, or its backward pass did."""
    return bool(outcome["error"]) or "backward" in outcome["leaves"]


def snapshot(value: Any, name: str) -> dict[str, Any]:
    return {path: _copy(leaf) for path, leaf in leaves(value, name)}


def _copy(leaf: Any) -> Any:
    if is_array(leaf) and leaf.dtype.kind in "biufc":
        leaf = torch.tensor(leaf.copy())
    if isinstance(leaf, float):
        leaf = torch.tensor(leaf, dtype=torch.float64)
    if isinstance(leaf, torch.Tensor):
        data = leaf.detach().dequantize() if leaf.is_quantized else leaf.detach()
        data = data if data.layout == torch.strided else data.to_dense()
        return to_cpu(data).clone(memory_format=torch.contiguous_format)
    if leaf is None or isinstance(leaf, (bool, int, str, bytes)):
        return leaf
    return f"<{type(leaf).__name__}>"


def same(one: Any, other: Any) -> bool:
    if not (isinstance(one, torch.Tensor) and isinstance(other, torch.Tensor)):
        return type(one) is type(other) and bool(one == other)
    if one.shape != other.shape or one.dtype != other.dtype:
        return False
    return torch.equal(one, other) or bool(
        ((one == other) | ((one != one) & (other != other))).all()
    )


class _Weigh(torch.autograd.Function):
    """A scalar whose gradients are the weights. `grad_outputs` would cost an import of sympy."""

    @staticmethod
    def forward(ctx: Any, weights: list[torch.Tensor], *outputs: torch.Tensor) -> torch.Tensor:
        ctx.weights = weights
        return torch.zeros((), device=outputs[0].device)

    @staticmethod
    def backward(ctx: Any, *_: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return (None, *ctx.weights)


def weights_of(outputs: list[torch.Tensor]) -> list[torch.Tensor]:
    """Return unequal weights: all ones would hide a backward that ignores or misplaces them."""
    generator = torch.Generator().manual_seed(0)
    draw = functools.partial(torch.rand, generator=generator, dtype=torch.float64)
    return [(0.5 + draw(out.shape)).to(out) for out in outputs]


def gradients(result: Any, arguments: Any, layout: Any) -> dict[str, Any]:
    """Return the gradient of each argument. `layout` may give the weights other strides."""
    outputs = [tensor for tensor in tensors(result) if tensor.requires_grad]
    inputs = {
        path: leaf
        for path, leaf in leaves(arguments, "gradient of argument")
        if isinstance(leaf, torch.Tensor) and leaf.requires_grad
    }
    if not outputs or not inputs:
        return {}
    try:
        with torch.enable_grad():
            total = _Weigh.apply(layout(weights_of(outputs)), *outputs)  # type: ignore[no-untyped-call]
        found = torch.autograd.grad(total, list(inputs.values()), allow_unused=True)
    except Exception as error:
        return {"backward": f"<raises {type(error).__name__}>"}
    return {path: _copy(gradient) for path, gradient in zip(inputs, found)}

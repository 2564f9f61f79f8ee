"""What a sample is, and how its tensors are drawn."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Sample:
    """The positional arguments of one call. Those that have a gradient require it."""

    name: str
    args: tuple[Any, ...]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Sample":
        """The sample with `change` applied to each tensor. The results are new leaves."""

        def changed(tensor: Tensor) -> Tensor:
            return change(tensor.detach()).requires_grad_(tensor.requires_grad)

        return replace(self, args=tuple(changed(a) if torch.is_tensor(a) else a for a in self.args))

    def to(self, device: str, dtype: torch.dtype) -> "Sample":
        """A copy on `device`, with its floating tensors in `dtype`."""
        return self.map(lambda t: t.to(device, dtype if t.is_floating_point() else None, copy=True))

    def non_contiguous(self) -> "Sample":
        """The same values, with gaps between them and their dimensions stored in reverse."""

        def scatter(tensor: Tensor) -> Tensor:
            order = tuple(reversed(range(tensor.dim())))
            storage = tensor.new_zeros((*reversed(tensor.shape), 2))
            return storage[..., 1].permute(order).copy_(tensor)

        return replace(self.map(scatter), name=f"{self.name}, non-contiguous")


class Draw:
    """Seeded random float64 tensors, which leave torch's global generator alone."""

    def __init__(self, seed: int) -> None:
        self.generator = torch.Generator().manual_seed(seed)

    def normal(self, *shape: int, scale: float = 1.0) -> Tensor:
        return torch.randn(shape, generator=self.generator, dtype=torch.float64) * scale

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        return low + (high - low) * torch.rand(shape, generator=self.generator, dtype=torch.float64)

    def integers(self, *shape: int, low: int = 0, high: int) -> Tensor:
        """int64 values from `low` up to, but without, `high`."""
        return torch.randint(low, high, shape, generator=self.generator)

    def variable(self, *shape: int, scale: float = 1.0) -> Tensor:
        """Normal values that require a gradient."""
        return self.normal(*shape, scale=scale).requires_grad_()

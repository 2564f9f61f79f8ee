"""A recorded call as the variations see it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Sequence, Tuple

import torch

from .protocol import (
    Call,
)
from .values import leaves

Option = Tuple[Any, ...]
"""A description, then the parameters of one use of a variation. They must be fit for JSON."""


@dataclass
class Subject:
    call: Call
    inputs: Any
    numbers: Sequence[float] = ()
    """Numbers in the code that changed or differs, the most telling first."""
    words: Sequence[str] = ()
    """Strings that the function's code knows."""
    devices: Sequence[str] = ()
    generator: torch.Generator = field(default_factory=lambda: torch.Generator().manual_seed(0))

    @property
    def is_kernel(self) -> bool:
        return self.call.kind in ("op", "extension")

    def has_dtype(self, name: str, device: str = "") -> bool:
        """Whether a device has it, by default the call's. torch_npu gives float32 for float64."""
        return (device or self.call.device, name) != ("npu", "float64")

    def tensors(self, wanted: Callable[[torch.Tensor], Any] = bool) -> dict[str, torch.Tensor]:
        """Return the ordinary tensors by path: all, or those that are `wanted`."""
        return {
            path: leaf
            for path, leaf in leaves(self.inputs)
            if isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided
            if not leaf.is_quantized and (wanted is bool or wanted(leaf))
        }

    def floats(self) -> dict[str, torch.Tensor]:
        return self.tensors(lambda tensor: tensor.is_floating_point() and tensor.numel())

    def integers(self) -> dict[str, torch.Tensor]:
        return self.tensors(lambda t: t.numel() and not (t.is_floating_point() or t.is_complex()))

    def sizes(self) -> list[int]:
        """List the distinct sizes in the tensors' shapes."""
        return list(dict.fromkeys(n for t in self.tensors().values() for n in t.shape if n))

    def name(self, path: str) -> str:
        """Return what the function calls the argument at `path`."""
        found = re.match(r"(\['constructor'\])?\['(\w+)'\](?:\['?([^]']*)'?\])?(.*)", path)
        assert found
        of_constructor, part, key, rest = found.groups()
        if part != "args":
            return f"{key or part}{rest}"
        names = (self.call.constructor if of_constructor else self.call.signature).names
        return f"{names[int(key)] if int(key) < len(names) else f'argument {key}'}{rest}"


@dataclass(frozen=True)
class Variation:
    options: Callable[[Subject], Iterable[Option]]
    """The ways to use it on a call, the most telling first."""
    change: Callable[..., Any] | None = None
    """Takes the subject and an option's parameters, and returns the new inputs."""
    context: Callable[..., Any] | None = None
    """Makes the call in another way. See contexts.py."""
    is_basic: bool = False
    """Every varied call gets it, outside the budget."""
    is_layout: bool = False
    """It changes strides only, so the result must stay the same."""
    is_cast: bool = False
    """With `True` as one more parameter it casts back, which must give about the same result."""
    adds_gradients: bool = True
    """Every float input then requires a gradient, if the source allows that."""
    suits_a_peer: bool = False
    """Another implementation, such as the CPU's, should give the same result."""
    is_guarded: bool = True
    """Kernels get their arguments between margins. See guards.py."""
    grows: bool = False
    """It may make the inputs much larger."""
    release_only: bool = False
    """Only for calls that were recorded on the release branch."""

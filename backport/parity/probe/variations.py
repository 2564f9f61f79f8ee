"""Seeded changes to a recorded call's inputs. Both sides derive the same ones."""

from __future__ import annotations

from typing import Any

import torch

from .values import map_tensors

DTYPES = {"float64": torch.float64, "float32": torch.float32, "float16": torch.float16}
# Lies between the elements of a strided tensor, where a kernel that ignores strides reads it.
_GAP = 1


def vary(inputs: Any, variation: str, *, is_kernel: bool) -> Any:
    """`variation` is recorded, gradients, values, strided, a dtype, or `to-` and a device."""
    generator = torch.Generator().manual_seed(0)

    def change(tensor: torch.Tensor) -> torch.Tensor:
        data = tensor.detach()
        if variation.startswith("to-"):
            data = data.to(variation[3:])
        elif variation in DTYPES and data.is_floating_point():
            data = data.to(DTYPES[variation])
        elif variation == "strided":
            data = strided(data)
        elif variation == "values" and data.is_floating_point() and data.numel():
            data = _other_values(data, generator, is_kernel)
        return data.requires_grad_(tensor.requires_grad)

    return inputs if variation in ("recorded", "gradients") else map_tensors(inputs, change)


def strided(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dim() == 0 or tensor.layout != torch.strided:
        return tensor
    wide = tensor.new_full((*tensor.shape[:-1], 2 * tensor.shape[-1]), _GAP)
    return wide[..., ::2].copy_(tensor)


def _other_values(tensor: torch.Tensor, generator: torch.Generator, is_kernel: bool) -> Any:
    old = tensor.cpu().double()
    if is_kernel and (not old.any() or not old.isfinite().all()):
        return tensor  # Probably an output or a scratch buffer.
    if (old == old.round()).all():
        # Whole numbers may be indices, and must still truncate to themselves.
        new = old + 0.4 * torch.rand(old.shape, generator=generator, dtype=old.dtype)
    else:
        spread = old.abs().nanmedian()
        noise = torch.randn((2, *old.shape), generator=generator, dtype=old.dtype)
        new = old * (1 + 0.2 * noise[0]) + 0.5 * spread * noise[1]
    if old.dim() == 2 and old.shape[1] in (5, 6) and (old[:, 0] == old[:, 0].round()).all():
        new[:, 0] = old[:, 0]  # The batch index of a list of regions.
    return new.to(tensor)

"""Seeded changes to a recorded call's inputs. Both sides derive the same ones."""

from __future__ import annotations

from typing import Any, Callable

import torch

from .values import device_of, leaves, map_tensors, tensors

_DTYPES = {name: getattr(torch, name) for name in ("float64", "float32", "float16", "bfloat16")}
# Lies between the elements of a strided tensor, where a kernel that ignores strides reads it.
_GAP = 1
_LARGEST_RESIZED = 2**20
"""Elements in one tensor."""


def vary(inputs: Any, variation: str, *, is_kernel: bool, poison: int) -> Any:
    """`variation` is one of the names in parity/cases.py."""
    generator = torch.Generator().manual_seed(0)

    def change(tensor: torch.Tensor) -> torch.Tensor:
        data = tensor.detach()
        if variation.startswith("to-"):
            data = data.to(variation[3:])
        elif variation == "float64" and data.is_floating_point():
            data = _with_low_bits(data, generator)
        elif variation in _DTYPES and data.is_floating_point():
            data = data.to(_DTYPES[variation])
        elif variation in LAYOUTS:
            data = LAYOUTS[variation](data)
        elif variation == "values":
            data = _other_values(data, generator, is_kernel)
        elif variation.startswith("resized-"):
            resized = _resized(data, *_sizes(variation))
            if resized.numel() > data.numel():  # Repeated values would be ties.
                resized = _other_values(resized, generator, is_kernel)
            data = _fenced(resized, poison, 2 * max(resized.numel(), data.numel()))
        return data.requires_grad_(tensor.requires_grad)

    return inputs if variation in ("recorded", "gradients") else map_tensors(inputs, change)


def applies(inputs: Any, variation: str, *, grad_enabled: bool) -> bool:
    """Whether the variation would make another call of these inputs."""
    given = tensors(inputs)
    floats = [tensor for tensor in given if tensor.is_floating_point()]
    if variation in ("values", "float64"):
        return bool(floats)
    if variation in _DTYPES:
        return any(tensor.dtype != _DTYPES[variation] for tensor in floats)
    if variation == "gradients":
        return any(not (tensor.requires_grad and grad_enabled) for tensor in floats)
    if variation.startswith("to-"):
        return bool(given) and device_of(given) != variation[3:]
    if variation.startswith("resized-"):
        return _can_resize(inputs, *_sizes(variation))
    if variation == "channels-last":
        return any(tensor.dim() > 1 for tensor in given)
    return bool(given)


def _strided(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dim() == 0 or tensor.layout != torch.strided:
        return tensor
    wide = tensor.new_full((*tensor.shape[:-1], 2 * tensor.shape[-1]), _GAP)
    return wide[..., ::2].copy_(tensor)


def _channels_last(tensor: torch.Tensor) -> torch.Tensor:
    """Dense but permuted, which `empty_like` and its kin preserve. A matrix is transposed."""
    if tensor.dim() < 2 or tensor.layout != torch.strided:
        return tensor
    innermost = 1 if tensor.dim() > 2 else 0
    return tensor.movedim(innermost, -1).contiguous().movedim(-1, innermost)


LAYOUTS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "strided": _strided,
    "channels-last": _channels_last,
}


def _with_low_bits(tensor: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Values that float32 cannot hold. Whole numbers stay, since they may be indices."""
    wide = tensor.double()
    if wide.layout != torch.strided:
        return wide
    shrink = 1 - 2**-24 * torch.rand(wide.shape, generator=generator, dtype=wide.dtype)
    return torch.where(wide == wide.round(), wide, wide * shrink.to(wide.device))


def _other_values(tensor: torch.Tensor, generator: torch.Generator, is_kernel: bool) -> Any:
    if not (tensor.is_floating_point() and tensor.numel()):
        return tensor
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
    if _is_region_list(old):
        new[:, 0] = old[:, 0]
    return new.to(tensor)


def _is_region_list(tensor: torch.Tensor) -> bool:
    """Each row is the index of an image, then a box."""
    if tensor.dim() != 2 or tensor.shape[1] not in (5, 6):
        return False
    return bool((tensor[:, 0] == tensor[:, 0].round()).all())


def _sizes(variation: str) -> tuple[int, int]:
    _, old, new = variation.split("-")
    return int(old), int(new)


def _can_resize(inputs: Any, old: int, new: int) -> bool:
    given = tensors(inputs)
    if any(tensor.layout != torch.strided or tensor.is_quantized for tensor in given):
        return False
    if new > old:
        grown = (t.numel() * (new / old) ** t.shape.count(old) for t in given)
        return max(grown) <= _LARGEST_RESIZED
    # Nothing that could be a count or an index may point past the new end.
    if any(type(leaf) is int and leaf == old for _, leaf in leaves(inputs)):
        return False
    indices = [t for t in given if not (t.is_floating_point() or t.is_complex())]
    indices += [t[:, 0] for t in given if t.is_floating_point() and _is_region_list(t)]
    return all(int(tensor.max()) < new for tensor in indices if tensor.numel())


def _resized(tensor: torch.Tensor, old: int, new: int) -> torch.Tensor:
    """Every dimension of one size is cut or repeated alike, so that shapes still fit together."""
    for dim, size in enumerate(tensor.shape):
        if size == old:
            tensor = tensor.index_select(dim, torch.arange(new, device=tensor.device) % old)
    return tensor


def _fenced(tensor: torch.Tensor, poison: int, margin: int) -> torch.Tensor:
    """With poison after it, so that a source which reads past the end gives itself away."""
    size = (tensor.numel() + margin) * tensor.element_size()
    memory = torch.full((size,), poison, dtype=torch.uint8, device=tensor.device)
    return memory.view(tensor.dtype)[: tensor.numel()].view(tensor.shape).copy_(tensor).detach()

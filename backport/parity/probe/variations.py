"""Seeded changes to a recorded call's inputs. Both sides derive the same ones."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, Callable

import torch

from .values import device_of, leaves, map_tensors, tensors

# Lies between the elements of a strided tensor, where a kernel that ignores strides reads it.
_GAP = 1
_LARGEST_RESIZED = 2**20
"""Elements in one tensor."""


@dataclass
class _CallState:
    """What the changes to the tensors of one call share."""

    generator: torch.Generator
    is_kernel: bool
    fill: int


@dataclass
class Variation:
    description: str
    applies: Callable[[Any, bool], bool]
    """Takes the inputs and the grad mode, and says whether the varied call is a new one."""
    change: Callable[[torch.Tensor, _CallState], torch.Tensor] | None = None
    is_layout: bool = False
    """It changes strides only, so the result must stay the same."""


def vary(inputs: Any, name: str, is_kernel: bool = False, fill: int = 0) -> Any:
    """Return the inputs as the named variation changes them."""
    if not (change := _find(name).change):
        return inputs
    call = _CallState(torch.Generator().manual_seed(0), is_kernel, fill)
    return map_tensors(inputs, lambda t: change(t.detach(), call).requires_grad_(t.requires_grad))


def applies(inputs: Any, name: str, *, grad_enabled: bool) -> bool:
    return _find(name).applies(inputs, grad_enabled)


def is_layout(name: str) -> bool:
    return _find(name).is_layout


def _find(name: str) -> Variation:
    """Return an entry of the table, or a variation whose device or sizes parity/cases.py chose."""
    kind, _, argument = name.partition("-")
    if kind == "recorded":
        return Variation("", lambda *_: True)
    if kind == "to":
        return Variation(
            "",
            lambda inputs, _: bool(tensors(inputs)) and device_of(inputs) != argument,
            lambda tensor, _: tensor.to(argument),
        )
    if kind == "resized":
        old, new = map(int, argument.split("-"))
        resize = functools.partial(_resized, old=old, new=new)
        return Variation("", lambda inputs, _: _can_resize(inputs, old, new), resize)
    return VARIATIONS[name]


def _floats(inputs: Any) -> list[torch.Tensor]:
    return [tensor for tensor in tensors(inputs) if tensor.is_floating_point()]


def _has_floats(inputs: Any, _: bool) -> bool:
    return bool(_floats(inputs))


def _in_dtype(name: str) -> Variation:
    dtype = getattr(torch, name)
    return Variation(
        f"in {name}",
        lambda inputs, _: any(tensor.dtype != dtype for tensor in _floats(inputs)),
        lambda tensor, _: tensor.to(dtype) if tensor.is_floating_point() else tensor,
    )


def _strided(tensor: torch.Tensor, _: _CallState) -> torch.Tensor:
    if tensor.dim() == 0 or tensor.layout != torch.strided:
        return tensor
    wide = tensor.new_full((*tensor.shape[:-1], 2 * tensor.shape[-1]), _GAP)
    return wide[..., ::2].copy_(tensor)


def _channels_last(tensor: torch.Tensor, _: _CallState) -> torch.Tensor:
    """Permute the strides, which `empty_like` and similar functions keep. Transpose a matrix."""
    if tensor.dim() < 2 or tensor.layout != torch.strided:
        return tensor
    innermost = 1 if tensor.dim() > 2 else 0
    return tensor.movedim(innermost, -1).contiguous().movedim(-1, innermost)


def _with_low_bits(tensor: torch.Tensor, call: _CallState) -> torch.Tensor:
    """Return values that float32 cannot hold. Whole numbers stay, since they may be indices."""
    if not tensor.is_floating_point():
        return tensor
    wide = tensor.double()
    if wide.layout != torch.strided:
        return wide
    shrink = 1 - 2**-24 * torch.rand(wide.shape, generator=call.generator, dtype=wide.dtype)
    return torch.where(wide == wide.round(), wide, wide * shrink.to(wide.device))


def _other_values(tensor: torch.Tensor, call: _CallState) -> torch.Tensor:
    if not (tensor.is_floating_point() and tensor.numel()):
        return tensor
    old = tensor.cpu().double()
    if call.is_kernel and (not old.any() or not old.isfinite().all()):
        return tensor  # Probably an output or a scratch buffer.
    if (old == old.round()).all():
        # Whole numbers may be indices, and must still truncate to themselves.
        new = old + 0.4 * torch.rand(old.shape, generator=call.generator, dtype=old.dtype)
    else:
        spread = old.abs().nanmedian()
        noise = torch.randn((2, *old.shape), generator=call.generator, dtype=old.dtype)
        new = old * (1 + 0.2 * noise[0]) + 0.5 * spread * noise[1]
    if _is_region_list(old):
        new[:, 0] = old[:, 0]
    return new.to(tensor)


def _is_region_list(tensor: torch.Tensor) -> bool:
    """Whether each row is the index of an image, then a box."""
    if tensor.dim() != 2 or tensor.shape[1] not in (5, 6):
        return False
    return bool((tensor[:, 0] == tensor[:, 0].round()).all())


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


def _resized(tensor: torch.Tensor, call: _CallState, old: int, new: int) -> torch.Tensor:
    """Cut or repeat every dimension of one size alike, so that shapes still fit together."""
    resized = tensor
    for dim, size in enumerate(tensor.shape):
        if size == old:
            resized = resized.index_select(dim, torch.arange(new, device=tensor.device) % old)
    if resized.numel() > tensor.numel():  # Repeated values would be ties.
        resized = _other_values(resized, call)
    return _padded(resized, call.fill, 2 * max(resized.numel(), tensor.numel()))


def _padded(tensor: torch.Tensor, fill: int, margin: int) -> torch.Tensor:
    """Copy a tensor with `fill` bytes after it, to detect a source that reads past the end."""
    size = (tensor.numel() + margin) * tensor.element_size()
    memory = torch.full((size,), fill, dtype=torch.uint8, device=tensor.device)
    return memory.view(tensor.dtype)[: tensor.numel()].view(tensor.shape).copy_(tensor).detach()


# Each recorded call is replayed with every entry that applies to it, in this order.
VARIATIONS = {
    "gradients": Variation(
        "with gradients",
        lambda inputs, grad: any(not (t.requires_grad and grad) for t in _floats(inputs)),
    ),
    "values": Variation("with other values", _has_floats, _other_values),
    "strided": Variation(
        "with non-contiguous inputs",
        lambda inputs, _: bool(tensors(inputs)),
        _strided,
        is_layout=True,
    ),
    "channels-last": Variation(
        "with channels-last or transposed inputs",
        lambda inputs, _: any(tensor.dim() > 1 for tensor in tensors(inputs)),
        _channels_last,
        is_layout=True,
    ),
    "float64": Variation("in float64", _has_floats, _with_low_bits),
    **{name: _in_dtype(name) for name in ("float32", "float16", "bfloat16")},
}

"""Writes values as Python source."""

from __future__ import annotations

import math
from typing import Any

import torch

from .values import is_array, memory_of

_USUAL_DTYPES = (torch.float32, torch.int64, torch.bool)
_MOST_SHOWN = 24


def source_of(value: Any, names: dict[int, str] | None = None) -> str:
    """Return an expression for a value. A tensor whose id is in `names` is given by that name."""
    if isinstance(value, torch.Tensor):
        return (names or {}).get(id(value)) or _tensor(value)
    if is_array(value):
        return f"numpy.array({source_of(value.tolist())}, dtype={str(value.dtype)!r})"
    if isinstance(value, dict):
        items = (f"{key!r}: {source_of(item, names)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    if isinstance(value, (list, tuple)):
        text = ", ".join(source_of(item, names) for item in value)
        return f"[{text}]" if isinstance(value, list) else f"({text}{',' * (len(value) == 1)})"
    return f"torch.{value!r}" if isinstance(value, torch.device) else repr(value)


def short_source_of(tensor: torch.Tensor) -> str:
    """Return an expression for a small tensor, and a description of a larger one."""
    if tensor.numel() <= _MOST_SHOWN:
        return _tensor(tensor)
    dtype = str(tensor.dtype).replace("torch.", "")
    start = _numbers(tensor.detach().flatten()[:4])[:-1]
    strides = "" if tensor.is_contiguous() else f" and strides {list(tensor.stride())}"
    return f"...  # {dtype} of shape {list(tensor.shape)}{strides}: {start}, ...]"


def _tensor(tensor: torch.Tensor) -> str:
    options = ""
    if tensor.dtype not in _USUAL_DTYPES or not tensor.numel():
        options += f", dtype={tensor.dtype}"
    if tensor.device.type != "cpu":
        options += f", device={tensor.device.type!r}"
    data = tensor.detach()
    if not data.numel():
        text = f"torch.empty({list(data.shape)}{options})"
    elif data.is_contiguous() and not data.storage_offset():
        text = f"torch.tensor({_numbers(data)}{options})"
    else:
        view = f"{list(data.shape)}, {list(data.stride())}, {data.storage_offset()}"
        whole = memory_of(data).view(data.dtype)
        text = f"torch.tensor({_numbers(whole)}{options}).as_strided({view})"
    return text + ".requires_grad_()" * tensor.requires_grad


def _numbers(tensor: torch.Tensor) -> str:
    digits = None
    if tensor.is_floating_point():
        flat = tensor.cpu().flatten()
        digits = next((n for n in (3, 6, 9) if _is_exact(flat, n)), 17)

    def text(item: Any) -> str:
        if isinstance(item, list):
            return "[" + ", ".join(map(text, item)) + "]"
        return repr(float(f"{item:.{digits}g}") if digits else item)

    return text(tensor.tolist())


def _is_exact(flat: torch.Tensor, digits: int) -> bool:
    """Whether so many digits give these values back."""
    values = [value for value in flat.tolist() if math.isfinite(value)]
    again = torch.tensor([float(f"{value:.{digits}g}") for value in values], dtype=flat.dtype)
    return again.tolist() == values

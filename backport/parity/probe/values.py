"""Walks, stores and loads the nested values that ops take and give."""

from __future__ import annotations

import dataclasses
import inspect
import io
from typing import Any, Callable, Iterator

import torch

_DEEPEST = 8


def leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if depth < _DEEPEST and isinstance(value, (list, tuple, dict)) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}[{key!r}]", depth + 1)
    else:
        yield path, value


def tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for _, leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def is_array(value: Any) -> bool:
    return type(value).__module__ == "numpy" and hasattr(value, "dtype")


def device_of(value: Any) -> str:
    """Return the device of a call. Device kernels often take some arguments on the CPU."""
    return min({tensor.device.type for tensor in tensors(value)} - {"cpu"}, default="cpu")


def map_tensors(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """Apply `change` to each tensor in `value`. A tensor that is passed twice stays one tensor."""
    changed: dict[int, torch.Tensor] = {}

    def visit(item: Any) -> Any:
        if isinstance(item, torch.Tensor):
            if id(item) not in changed:
                changed[id(item)] = change(item)
            return changed[id(item)]
        if type(item) in (list, tuple):
            return type(item)(map(visit, item))
        return {key: visit(inner) for key, inner in item.items()} if type(item) is dict else item

    return visit(value)


def dump(value: Any) -> bytes:
    """Serialise a value with its strides, devices and shared storage."""
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def load(path: str) -> Any:
    """Load what `dump` wrote. The files are our own, so they may hold any object."""
    known = "weights_only" in inspect.signature(torch.load).parameters
    return torch.load(path, weights_only=False) if known else torch.load(path)

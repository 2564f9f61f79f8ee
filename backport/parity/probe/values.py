"""Walks, stores and loads the nested values that ops take and give."""

from __future__ import annotations

import dataclasses
import inspect
import io
from typing import Any, Callable, Iterator

import torch

_DEEPEST = 8
_HAS_WEIGHTS_ONLY = "weights_only" in inspect.signature(torch.load).parameters
_ANY_OBJECT: dict[str, Any] = {"weights_only": False} if _HAS_WEIGHTS_ONLY else {}


def leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor):
        yield path, value
        return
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


def replaced(value: Any, wanted: str, new: Any, path: str = "") -> Any:
    """Return `value` with another leaf at the `wanted` path."""
    if path == wanted:
        return new
    if wanted.startswith(path) and type(value) in (list, tuple):
        items = enumerate(value)
        return type(value)(replaced(item, wanted, new, f"{path}[{key}]") for key, item in items)
    if wanted.startswith(path) and type(value) is dict:
        return {key: replaced(item, wanted, new, f"{path}[{key!r}]") for key, item in value.items()}
    return value


def memory_of(tensor: torch.Tensor) -> torch.Tensor:
    """Return all of a tensor's storage, as bytes."""
    has_untyped = hasattr(tensor, "untyped_storage")
    storage: Any = tensor.untyped_storage() if has_untyped else tensor.storage().untyped()  # type: ignore[no-untyped-call]
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(storage)


def dump(value: Any) -> bytes:
    """Serialise a value with its strides, devices and shared storage."""
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def load(content: bytes) -> Any:
    """Load what `dump` wrote. It is our own, so it may hold any object."""
    return torch.load(io.BytesIO(content), **_ANY_OBJECT)

"""The ways in which users call ops.

Each function takes the op and its arguments, and returns what is compared. A generated test holds
a copy of it, so it uses only the modules that are imported here, and functions of this package.
"""

from __future__ import annotations

import concurrent.futures
import copy
import ctypes
import gc
import sys
from typing import Any

import torch

from .values import map_tensors, tensors


def with_threads(op: Any, args: Any, kwargs: Any, count: int) -> Any:
    torch.set_num_threads(count)
    return op(*args, **kwargs)


def with_large_integer_outputs(op: Any, args: Any, kwargs: Any) -> Any:
    with sys.modules["backport_cann"].large_integers():
        return op(*args, **kwargs)


def from_several_threads(op: Any, args: Any, kwargs: Any) -> Any:
    copies = [copied((args, kwargs), 1 + number / 4) for number in range(3)]
    with concurrent.futures.ThreadPoolExecutor(len(copies)) as pool:
        return list(pool.map(lambda own: op(*own[0], **own[1]), copies))


def copied(value: Any, factor: float = 1) -> Any:
    return map_tensors(
        value, lambda t: t.detach() * factor if t.is_floating_point() else t.detach().clone()
    )


def between_other_calls(op: Any, args: Any, kwargs: Any) -> Any:
    """Shows state that one call leaves for the next, and results that share memory."""
    before, after = copied((args, kwargs), 0.75), copied((args, kwargs), 0.5)
    return [op(*before[0], **before[1]), op(*args, **kwargs), op(*after[0], **after[1])]


def again_with_edited_inputs(op: Any, args: Any, kwargs: Any) -> Any:
    first = copied(op(*args, **kwargs))
    for tensor in tensors((args, kwargs)):
        if tensor.is_floating_point():
            tensor.detach().mul_(0.75)
    return first, op(*args, **kwargs)


def again_after_editing_the_result(op: Any, args: Any, kwargs: Any) -> Any:
    for tensor in tensors(op(*args, **kwargs)):
        tensor.detach().zero_()
    return op(*args, **kwargs)


def without_gradients(op: Any, args: Any, kwargs: Any) -> Any:
    with torch.no_grad():
        return op(*args, **kwargs)


def in_inference_mode(op: Any, args: Any, kwargs: Any) -> Any:
    with torch.inference_mode():
        args, kwargs = copied((args, kwargs))
        return op(*args, **kwargs), args, kwargs


def under_autocast(op: Any, args: Any, kwargs: Any, device: str) -> Any:
    with torch.autocast(device):
        return op(*args, **kwargs)


def with_default_dtype(op: Any, args: Any, kwargs: Any) -> Any:
    torch.set_default_dtype(torch.float64)
    return op(*args, **kwargs)


def with_deterministic_algorithms(op: Any, args: Any, kwargs: Any) -> Any:
    torch._C._set_deterministic_algorithms(True)  # The public function imports the compiler.
    return op(*args, **kwargs)


def weighed(value: Any) -> Any:
    """Reduce the differentiable tensors to one number, with a weight for each element."""
    parts = [t.flatten() for t in tensors(value) if t.requires_grad]
    return sum((t * torch.linspace(0.5, 1.5, len(t)).to(t)).sum() for t in parts)


def differentiable(op: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
    weights = list(op.parameters()) if isinstance(op, torch.nn.Module) else []
    return [t for t in tensors((args, kwargs, weights)) if t.requires_grad]


def second_derivatives(op: Any, args: Any, kwargs: Any) -> Any:
    inputs = differentiable(op, args, kwargs)
    # Squared, so that the incoming gradient depends on the inputs too.
    total = weighed([t + t * t for t in tensors(op(*args, **kwargs))])
    first = torch.autograd.grad(total, inputs, create_graph=True, allow_unused=True)
    return torch.autograd.grad(weighed(first), inputs, allow_unused=True)


def backward_twice(op: Any, args: Any, kwargs: Any) -> Any:
    """`sum` also gives the backward pass a gradient whose strides are zero."""
    inputs = differentiable(op, args, kwargs)
    total: Any = sum(t.sum() for t in tensors(op(*args, **kwargs)) if t.requires_grad)
    return [torch.autograd.grad(total, inputs, retain_graph=True, allow_unused=True) for _ in "12"]


def backward_beside_another_use(op: Any, args: Any, kwargs: Any) -> Any:
    """Addition gives both sides the same gradient tensor, so the op must not write to it."""
    inputs = differentiable(op, args, kwargs)
    others = [torch.zeros_like(t, requires_grad=True) for t in tensors(copied(op(*args, **kwargs)))]
    later = [other * 1 for other in others]
    total = weighed([a + b for a, b in zip(tensors(op(*args, **kwargs)), later)])
    return torch.autograd.grad(total, [*inputs, *others], allow_unused=True)


def backward_of_one_result(op: Any, args: Any, kwargs: Any, place: int) -> Any:
    results = [t for t in tensors(op(*args, **kwargs)) if t.requires_grad]
    inputs = differentiable(op, args, kwargs)
    return torch.autograd.grad(
        weighed(results[place] if results[1:] else []), inputs, allow_unused=True
    )


def forward_derivatives(op: Any, args: Any, kwargs: Any) -> Any:
    forward: Any = torch.autograd.forward_ad
    with forward.dual_level() as level:

        def dual(t: torch.Tensor) -> Any:
            # `make_dual` would compile decompositions for a second.
            is_float = t.is_floating_point()
            return torch._make_dual(t.detach(), torch.ones_like(t), level=level) if is_float else t

        args, kwargs = map_tensors((args, kwargs), dual)
        return [forward.unpack_dual(t).tangent for t in tensors(op(*args, **kwargs))]


def under_vmap(op: Any, args: Any, kwargs: Any) -> Any:
    batch = torch.stack([args[0], args[0] / 2])
    return torch.vmap(lambda first: op(first, *args[1:], **kwargs))(batch)


def on_meta_tensors(op: Any, args: Any, kwargs: Any) -> Any:
    """These kernels also give the shapes of the fake tensors that `torch.compile` traces with."""
    args, kwargs = map_tensors((args, kwargs), lambda t: t.detach().to("meta"))
    return [f"{t.dtype} {list(t.shape)} {t.stride()}" for t in tensors(op(*args, **kwargs))]


def as_a_copy(op: Any, args: Any, kwargs: Any) -> Any:
    return copy.deepcopy(op)(*args, **kwargs)


def memory_in_use() -> list[int]:
    """Return the bytes that malloc and the GPU's allocator gave out, and Python's objects."""

    class Usage(ctypes.Structure):
        _fields_ = (("fields", ctypes.c_int * 10),)

    mallinfo = ctypes.CDLL(None).mallinfo
    mallinfo.restype = Usage
    sys._clear_type_cache()  # It keeps the names that C code looks up, and fills slowly.
    gc.collect()
    fields = mallinfo().fields
    on_gpu = torch.cuda.memory_allocated() if torch.cuda.is_initialized() else 0  # type: ignore[no-untyped-call]
    return [fields[4] + fields[7], on_gpu, 16 * sys.getallocatedblocks()]


def repeatedly(op: Any, args: Any, kwargs: Any) -> Any:
    """Say whether memory grows with every call. A cache grows only at first."""

    def growth(calls: int) -> list[int]:
        before = memory_in_use()
        for _ in range(calls):
            own = map_tensors(
                (args, kwargs), lambda t: t.detach().clone().requires_grad_(t.requires_grad)
            )
            op(*own[0], **own[1])
        own = None
        return [after - old for after, old in zip(memory_in_use(), before)]

    def grows(calls: int) -> bool:
        rounds = [growth(calls) for _ in range(4)][1:]
        # Measuring takes some memory too. A table that grows in one round must not hide a leak.
        idle = [growth(0) for _ in range(2)]
        kept = (min(busy) - max(min(own), 0) for busy, own in zip(zip(*rounds), zip(*idle)))
        return bool(max(kept) >= 15 * calls)

    return {"keeps memory with each call": grows(20) and grows(100)}

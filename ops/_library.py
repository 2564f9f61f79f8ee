"""Declares an op to torch: schema, fake kernel, autograd, autocast and loading on first use."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from .build import load
from .devices import BACKENDS

NAMESPACE = "backport_ops"
_LIBRARY = torch.library.Library(NAMESPACE, "DEF")  # type: ignore[no-untyped-call]
_DISPATCH_KEYS = {"cpu": "CPU", "cuda": "CUDA", "npu": "PrivateUse1"}

Autocast = Literal["keep", "float32", "lower"]
Backward = Callable[..., Sequence[Tensor | None]]
Save = Callable[..., Sequence[Any]]


def define(
    schema: str,
    *,
    fake: Callable[..., Any],
    backward: Backward | None = None,
    save: Save = lambda output, *inputs: inputs,
    autocast: Autocast = "keep",
) -> Callable[..., Any]:
    """Declares `torch.ops.backport_ops.<name>` and returns it.

    `save(output, *inputs)` picks what `backward(grad, *saved)` is given. That returns the
    gradients of the leading inputs; the others get none.
    """
    name = schema.partition("(")[0]
    _LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag])  # type: ignore[no-untyped-call]
    op: Callable[..., Any] = getattr(getattr(torch.ops, NAMESPACE), name).default
    torch.library.register_fake(f"{NAMESPACE}::{name}", fake, lib=_LIBRARY)
    _register_loader(name, op)
    _register_autograd(name, backward, save)
    for device, key in _DISPATCH_KEYS.items():
        _register_autocast(name, op, autocast, device, f"Autocast{key}")
    return op


def _register(name: str, kernel: Callable[..., Any], key: str) -> None:
    _LIBRARY.impl(name, kernel, key)  # type: ignore[no-untyped-call]


def _register_loader(name: str, op: Callable[..., Any]) -> None:
    """The catch-all kernel. It is reached only until a backend's own kernel is registered."""

    def load_and_call(*args: Any) -> Any:
        devices = {arg.device.type for arg in args if isinstance(arg, Tensor)}
        backend = min(devices - {"cpu"}, default="cpu")
        if backend not in BACKENDS:
            raise NotImplementedError(f"{name} runs on {', '.join(BACKENDS)}, not on {backend}")
        if sparse := [a for a in args if isinstance(a, Tensor) and a.layout != torch.strided]:
            raise NotImplementedError(f"{name} takes dense tensors, got {sparse[0].layout}")
        library = load(backend)
        key = _DISPATCH_KEYS[backend]
        if not torch._C._dispatch_has_kernel_for_dispatch_key(f"{NAMESPACE}::{name}", key):
            raise NotImplementedError(f"{name} has no {backend} kernel in {library}")
        return op(*args)

    _register(name, load_and_call, "CompositeExplicitAutograd")


def _register_autograd(name: str, backward: Backward | None, save: Save) -> None:
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        saved = save(output, *inputs) if backward else ()
        ctx.save_for_backward(*(item if isinstance(item, Tensor) else None for item in saved))
        ctx.constants = [None if isinstance(item, Tensor) else item for item in saved]
        ctx.input_count = len(inputs)

    def differentiate(ctx: Any, grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        if backward is None:
            raise NotImplementedError(f"{name} has no derivative")
        pairs = zip(ctx.saved_tensors, ctx.constants, strict=True)
        grads = backward(grad, *(other if tensor is None else tensor for tensor, other in pairs))
        return (*grads, *[None] * (ctx.input_count - len(grads)))

    torch.library.register_autograd(
        f"{NAMESPACE}::{name}", differentiate, setup_context=setup_context, lib=_LIBRARY
    )


def _register_autocast(
    name: str, op: Callable[..., Any], policy: Autocast, device: str, key: str
) -> None:
    def cast(arg: Any) -> Any:
        # Like torch's own autocast, this leaves float64 alone.
        eligible = (torch.float32, torch.float16, torch.bfloat16)
        if policy == "keep" or not isinstance(arg, Tensor) or arg.dtype not in eligible:
            return arg
        return arg.to(torch.float32 if policy == "float32" else torch.get_autocast_dtype(device))

    autocast_key = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))

    def cast_and_call(*args: Any) -> Any:
        # Also under "keep": the torch ops that a kernel calls must not be cast behind its back.
        with torch._C._ExcludeDispatchKeyGuard(autocast_key):
            return op(*map(cast, args))

    _register(name, cast_and_call, key)

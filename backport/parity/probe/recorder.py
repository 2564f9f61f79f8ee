"""Stores the arguments of the calls that tests make, within limits.

Strides, shared storage and the state of the random generators are stored too. A Python call counts
if it has a tensor or an array among its arguments, or only numbers.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import os
import sys
import weakref
from collections import Counter
from types import CodeType, FrameType
from typing import Any

import torch

from .imports import module_files
from .job import ProbeJob
from .kernels import is_plain
from .protocol import (
    Call,
    Signature,
)
from .scripted import original
from .values import device_of, dump, is_array, leaves, tensors

CALLS_PER_SHAPE = 3
CALLS_PER_FUNCTION = 100
LARGEST_CALL = 512 * 2**20
LARGEST_RECORDING = 4 * 2**30
_LARGEST_SAVED_MODULE = 2**20
_NO_SIGNATURE = Signature()
_SIMILAR = "similar to ones already recorded"


class Recorder:
    def __init__(self, job: ProbeJob, folder: str) -> None:
        self._job, self._folder = job, folder
        self._stored: set[str] = set()
        self._counts: Counter[object] = Counter()
        self._size: int = job.settings.recorded_size
        self._callables: dict[CodeType, tuple[str, str, Any] | None] = {}
        self._constructed: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self.test = ""
        self.left_out: Counter[str] = Counter()
        """How many calls were not stored, by the reason."""

    def python_call(self, frame: FrameType) -> None:
        """Store the call that starts in `frame`, if it is public and safe to repeat."""
        code = frame.f_code
        if code not in self._callables:
            self._callables[code] = _identify(code, frame.f_globals)
        if not (found := self._callables[code]):
            return
        kind, name, function = found
        module = frame.f_globals["__name__"]
        # A test may call a helper in a long loop, and reading its arguments takes longer than it.
        devices = self._job.settings.devices
        if kind == "function" and all(self._is_full((kind, module, name, d)) for d in devices):
            self.left_out[_SIMILAR] += 1
            return
        is_wrapped = kind == "function" and frame.f_globals.get(name) is not function
        args, kwargs = _arguments(frame, function, by_keyword=kind != "apply" and not is_wrapped)
        signatures = {"signature": _signature(function, args, kwargs, has_self=kind != "function")}
        inputs = {"args": args, "kwargs": kwargs}
        if kind == "apply" and args and isinstance(args[0], torch.autograd.function.FunctionCtx):
            inputs = {"args": (*args[1:], *kwargs.values()), "kwargs": {}}
        elif kind == "apply":
            signatures["signature"] = _signature(function, args, kwargs, has_self=False)
        elif kind in ("constructor", "module"):
            layer, inputs = args[0], {"args": args[1:], "kwargs": kwargs}
            cls = type(layer)
            if kind == "constructor":
                if inspect.unwrap(cls.__init__) is function:
                    self._constructed[layer] = inputs, signatures["signature"]
                return
            has_constructor = cls.__init__ is not torch.nn.Module.__init__
            if cls.__module__ != module or (has_constructor and layer not in self._constructed):
                return
            name = cls.__qualname__
            made_with = self._constructed.get(layer, ({"args": (), "kwargs": {}}, _NO_SIGNATURE))
            inputs["constructor"], signatures["constructor"] = made_with
            inputs["state"] = {**dict(layer.named_parameters()), **dict(layer.named_buffers())}
            inputs["training"] = layer.training
            inputs.update(_as_users_save_it(layer))
        values = [leaf for _, leaf in leaves(inputs)]
        has_tensor = any(isinstance(leaf, torch.Tensor) or is_array(leaf) for leaf in values)
        # A call with other arguments, such as a path, may do something that must not be repeated.
        is_arithmetic = {type(leaf) for _, leaf in leaves((args, *kwargs.values()))} <= {int, float}
        if has_tensor or (kind == "function" and is_arithmetic):
            self.store(kind, module, name, inputs, **signatures)

    def store(
        self,
        kind: str,
        module: str,
        name: str,
        inputs: dict[str, Any],
        signature: Signature = _NO_SIGNATURE,
        constructor: Signature = _NO_SIGNATURE,
    ) -> None:
        device = device_of(inputs)
        if device not in self._job.settings.devices or not is_plain(inputs) or _is_tracing():
            return
        function = (kind, module, name, device)
        shape = None if self._is_full(function) else (function, _shape_of(inputs))
        if not shape or self._counts[shape] >= CALLS_PER_SHAPE:
            self.left_out[_SIMILAR] += 1
            return
        size = sum(tensor.numel() * tensor.element_size() for tensor in tensors(inputs))
        try:
            content = dump(inputs) if size <= LARGEST_CALL else b""
        except Exception:
            self.left_out["with arguments that cannot be stored"] += 1
            return
        size = max(size, len(content))
        key = hashlib.sha256(repr(function).encode() + content).hexdigest()[:16]
        if key in self._stored:
            return
        self._counts[shape] += 1
        if size > LARGEST_CALL:
            over = f"the limit of {LARGEST_CALL // 2**20} MiB for one call"
        elif self._size + size > LARGEST_RECORDING:
            over = f"the limit of {LARGEST_RECORDING // 2**30} GiB for all calls"
        else:
            over = ""
            self._stored.add(key)
            self._counts[function] += 1
            self._size += size
            path = os.path.join(self._folder, key)
            self._job.store(f"{path}.pt", content)
            self._job.store(f"{path}.rng", dump(torch.get_rng_state()))
        call = Call(
            id=key,
            kind=kind,
            module=module,
            name=name,
            device=device,
            test=self.test,
            size=size,
            positional=len(inputs["args"]),
            signature=signature,
            constructor=constructor,
            # autograd turns this off inside a Function.
            grad=torch.is_grad_enabled() or kind == "apply",
            via=self._loaders() if kind in ("op", "extension") else [],
            over=over,
        )
        self._job.emit(call)

    def _is_full(self, function: tuple[str, str, str, str]) -> bool:
        return self._counts[function] >= CALLS_PER_FUNCTION

    def _loaders(self) -> list[str]:
        """List the project's modules whose import makes this kernel available."""
        packages = self._job.settings.packages
        calling = []
        frame: FrameType | None = sys._getframe()
        while frame:
            calling.append(str(frame.f_globals.get("__name__")))
            frame = frame.f_back
        for names in (calling, list(module_files())):
            if own := [name for name in dict.fromkeys(names) if name.partition(".")[0] in packages]:
                return own
        return []


def _is_tracing() -> bool:
    modes = getattr(torch._C, "_len_torch_dispatch_stack", lambda: 0)()
    return bool(modes or torch._C._get_tracing_state())


def _shape_of(inputs: Any) -> str:
    """Describe everything about a call but the values in its tensors."""

    def describe(leaf: Any) -> object:
        if isinstance(leaf, torch.Tensor):
            strides = leaf.stride() if leaf.layout == torch.strided else None
            return leaf.shape, strides, leaf.dtype, leaf.requires_grad
        if is_array(leaf):
            return leaf.shape, leaf.dtype
        return leaf if isinstance(leaf, (bool, int, float, str)) else type(leaf)

    return repr([(path, describe(leaf)) for path, leaf in leaves(inputs)])


def _identify(code: CodeType, names: dict[str, Any]) -> tuple[str, str, Any] | None:
    """Return the kind, name and function of `code`, if it is public or of a Function or Module."""
    parts: list[tuple[str, Any]]
    for name, value in list(names.items()):
        if not isinstance(value, type):
            value = original(value)
            parts = [("function", value)] if inspect.isfunction(value) and name[0] != "_" else []
        elif issubclass(value, torch.autograd.Function):
            parts = [("apply", value.forward)]
            name = _alias_of_apply(value, names) or name
        elif issubclass(value, torch.nn.Module):
            parts = [("constructor", value.__init__), ("module", value.forward)]
        else:
            continue
        for kind, part in parts:
            function = inspect.unwrap(part)
            if getattr(function, "__code__", None) is code:
                return None if inspect.isgeneratorfunction(function) else (kind, name, function)
    return None


def _alias_of_apply(function_class: type, names: dict[str, Any]) -> str | None:
    """Return the name that users know: `roi_pool`, after `roi_pool = RoIPoolFunction.apply`."""
    for name, value in list(names.items()):
        if inspect.isroutine(value) and getattr(value, "__self__", None) is function_class:
            return name
    return None


@functools.lru_cache(maxsize=1024)
def _parameters_of(function: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


def _arguments(
    frame: FrameType, function: Any, *, by_keyword: bool
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the arguments of a starting call, without defaults: each side fills in its own."""
    given = frame.f_locals
    parameters = _parameters_of(function)
    by_keyword &= not any(
        each.kind in (each.VAR_POSITIONAL, each.POSITIONAL_ONLY) for each in parameters
    )
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    has_skipped = False
    for parameter in parameters:
        value = given[parameter.name]
        has_skipped |= by_keyword and value is parameter.default
        if parameter.kind is parameter.VAR_POSITIONAL:
            args += value
        elif parameter.kind is parameter.VAR_KEYWORD:
            kwargs.update(value)
        elif parameter.kind is not parameter.KEYWORD_ONLY and not has_skipped:
            args.append(value)
        elif value is not parameter.default:
            kwargs[parameter.name] = value
    while 0 < len(args) <= len(parameters) and args[-1] is parameters[len(args) - 1].default:
        args.pop()
    return tuple(args), kwargs


def _signature(function: Any, args: Any, kwargs: Any, *, has_self: bool) -> Signature:
    """Return the names of the positional parameters, and the plain defaults that a call uses."""
    parameters = _parameters_of(function)
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    given = {*kwargs, *(each.name for each in positional[: len(args)])}
    defaults = {
        each.name: each.default
        for each in parameters
        if each.name not in given and type(each.default) in (bool, int, float, str, type(None))
    }
    return Signature([each.name for each in positional[has_self:]], defaults)


def _as_users_save_it(layer: torch.nn.Module) -> dict[str, bytes]:
    saved = {}
    held = tensors(([*layer.parameters()], [*layer.buffers()]))
    if sum(tensor.numel() * tensor.element_size() for tensor in held) <= _LARGEST_SAVED_MODULE:
        with contextlib.suppress(Exception):  # Not every module can be pickled.
            # Inside a model, so that its keys have a prefix.
            saved["saved"] = dump(torch.nn.Sequential(layer).state_dict())
            saved["pickled"] = dump(layer)
    return saved

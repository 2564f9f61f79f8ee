"""Looks inside the project's TorchScript functions, whose lines and kernels Python never sees."""

from __future__ import annotations

import contextlib
import copy
import importlib
from typing import Any

import torch

from .job import ProbeJob
from .values import tensors

_originals: dict[str, Any] = {}


def original(value: Any) -> Any:
    """Return the Python function that `value` was scripted from, or else `value`."""
    is_scripted = isinstance(value, torch._C.ScriptFunction)
    return _originals.get(value.qualified_name, value) if is_scripted else value


def shadow_scripted_functions(job: ProbeJob) -> None:
    """Before each call, run the Python original on copies. The caller gets the scripted result."""
    compiler: Any = importlib.import_module("torch.jit._script")
    remember = getattr(compiler, "_set_jit_function_cache", None)
    if not remember:
        return
    run_scripted = torch._C.ScriptFunction.__call__
    shadowing = False

    def note(function: Any, scripted: Any) -> None:
        remember(function, scripted)
        if job.relative(function.__code__.co_filename):
            _originals[scripted.qualified_name] = function

    def call(scripted: Any, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal shadowing
        function = original(scripted)
        if shadowing and function is not scripted:
            return function(*args, **kwargs)
        if function is not scripted and not torch._C._get_tracing_state():
            shadowing = True
            try:
                with contextlib.suppress(Exception), torch.random.fork_rng(devices=[]):
                    copies = _copied((args, kwargs))
                    function(*copies[0], **copies[1])
            finally:
                shadowing = False
        return run_scripted(scripted, *args, **kwargs)

    compiler._set_jit_function_cache = note
    torch._C.ScriptFunction.__call__ = call  # type: ignore[assignment]


def _copied(arguments: Any) -> Any:
    """Return a deep copy. `deepcopy` alone refuses a tensor that autograd computed."""
    copies = {id(t): t.detach().clone().requires_grad_(t.requires_grad) for t in tensors(arguments)}
    return copy.deepcopy(arguments, copies)

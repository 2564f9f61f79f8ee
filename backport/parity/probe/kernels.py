"""Sees every call into the project's compiled code: extension functions and `torch.ops`."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import types
from importlib.machinery import ExtensionFileLoader
from typing import Any, Callable, ContextManager, Iterator

import torch
from torch.autograd import profiler_legacy

from .job import ProbeJob
from .scripted import shadow_scripted_functions
from .triton_cpu import watch_triton
from .values import device_of, tensors

Listener = Callable[[str, str, str, Any], None]
"""Takes the kind, module and name of a kernel, and its arguments, before it runs."""


def is_plain(value: Any) -> bool:
    """Whether all tensors hold real data. They do not while torch traces or compiles."""
    plain_types = (torch.Tensor, torch.nn.Parameter)
    return all(
        type(tensor) in plain_types and not tensor.is_meta and torch._C._has_storage(tensor)
        for tensor in tensors(value)
        if type(tensor) not in plain_types or tensor.layout == torch.strided
    )


class Kernels:
    def __init__(self, job: ProbeJob, listener: Listener | None = None) -> None:
        self._job = job
        self._listener = listener
        self._prefixes = tuple(f"{namespace}::" for namespace in job.settings.namespaces)
        self._called_by_python: set[str] = set()
        self.functions: dict[tuple[str, str], Callable[..., Any]] = {}
        self.reached: set[str] = set()
        """Each as `name@device`. Callers clear it."""
        self.around: Callable[[str, Any], ContextManager[None]] | None = None
        """Takes a kernel's name and arguments, and gives the context that it runs in."""
        self._watch_extensions()
        self._watch_ctypes()
        self._watch_torch_ops()
        shadow_scripted_functions(job)
        watch_triton(self.reached.add)

    def known(self) -> list[str]:
        """List the names of the kernels that are loaded, called or not."""
        schemas = torch._C._jit_get_all_schemas() if self._prefixes else []
        ops = (schema.name for schema in schemas if schema.name.startswith(self._prefixes))
        return sorted({*(name for _, name in self.functions), *ops})

    @contextlib.contextmanager
    def watching_dispatcher(self, device: str) -> Iterator[set[str]]:
        """Collect the project's ops that only C++ calls, as the backward pass of an op does.

        The profiler sees neither an op's device nor its error. For Python's calls, `reached` does.
        """
        found: set[str] = set()
        if not self._prefixes:
            yield found
            return
        self._called_by_python.clear()
        # The newer profiler sets up the tracing of GPUs, and writes to the log.
        with profiler_legacy.profile() as profile:  # type: ignore[no-untyped-call]
            yield found
        names = {event.name for event in profile.function_events} - self._called_by_python
        found.update(f"{name}@{device}" for name in names if name.startswith(self._prefixes))

    def _call(self, kernel: tuple[str, str, str], run: Any, args: Any, kwargs: Any) -> Any:
        if not (args or kwargs) or not is_plain((args, kwargs)):
            return run(*args, **kwargs)
        kind, module, name = kernel
        label = f"{module}::{name.split('.')[0]}" if kind == "op" else name
        reached = f"{label}@{device_of((args, kwargs))}"
        if self._listener:
            self._listener(kind, module, name, {"args": args, "kwargs": kwargs})
        self._job.running(reached)
        try:
            with self.around(label, (args, kwargs)) if self.around else contextlib.nullcontext():
                result = run(*args, **kwargs)
        finally:
            self._job.running("")
        # A kernel that refused its arguments computed nothing.
        self.reached.add(reached)
        return result

    def _watch_extensions(self) -> None:
        original = ExtensionFileLoader.exec_module

        def exec_module(loader: ExtensionFileLoader, module: types.ModuleType) -> None:
            original(loader, module)
            if self._job.relative(loader.path):
                self._wrap_module(module)

        ExtensionFileLoader.exec_module = exec_module  # type: ignore[assignment]

    def _watch_ctypes(self) -> None:
        """Note calls through ctypes. They take addresses, so they cannot be replayed alone."""
        original = ctypes.CDLL.__getitem__

        def find(library: ctypes.CDLL, name: str) -> Any:
            function = original(library, name)
            # A name with no folder is looked up among the system's libraries.
            if os.sep in str(library._name) and self._job.relative(os.path.abspath(library._name)):

                def note(result: Any, _: Any, arguments: Any) -> Any:
                    self.reached.add(f"{name}@cpu")
                    return result

                function.errcheck = note
            return function

        ctypes.CDLL.__getitem__ = find  # type: ignore[method-assign]

    def _wrap_module(self, module: types.ModuleType) -> None:
        for name, value in list(vars(module).items()):
            if isinstance(value, types.ModuleType):
                if value.__name__.startswith(f"{module.__name__}."):
                    self._wrap_module(value)
            elif callable(value) and not isinstance(value, (type, types.FunctionType)):
                wrapper = self._wrapper(("extension", module.__name__, name), value)
                self.functions[module.__name__, name] = wrapper
                setattr(module, name, wrapper)

    def _wrapper(self, kernel: tuple[str, str, str], function: Any) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            return self._call(kernel, function, args, kwargs)

        return call

    def _watch_torch_ops(self) -> None:
        namespaces = set(self._job.settings.namespaces)

        def watch(owner: Any, name_of: Callable[[Any], str]) -> None:
            original = owner.__call__

            def call(op: Any, /, *args: Any, **kwargs: Any) -> Any:
                namespace, _, name = name_of(op).partition("::")
                if namespace not in namespaces:
                    return original(op, *args, **kwargs)
                self._called_by_python.add(f"{namespace}::{name.partition('.')[0]}")
                run = functools.partial(original, op)
                return self._call(("op", namespace, name), run, args, kwargs)

            owner.__call__ = call

        if namespaces:
            watch(torch._ops.OpOverloadPacket, lambda op: str(op._qualified_op_name))
            watch(torch._ops.OpOverload, lambda op: f"{op._schema.name}.{op._overloadname}")

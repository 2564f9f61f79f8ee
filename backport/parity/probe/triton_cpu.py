"""Supplies what Triton's interpreter lacks to run real kernels, and reports each use of it."""

from __future__ import annotations

import contextlib
import functools
import importlib
import math
import os
import re
import sys
import unittest
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, Callable, Sequence

import torch

from .values import device_of

KERNEL = "triton-interpreter"
"""What an interpreted launch counts as. It is one name, since branches may name kernels apart."""
MOST_PROGRAMS = 4096
"""The interpreter runs a launch's programs one by one, and takes milliseconds for each."""

_SAME_IN_TORCH = """abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc
erfinv exp exp2 expm1 floor fmod hypot isinf isnan lgamma log log10 log1p log2 nextafter pow rsqrt
signbit sin sinh sqrt tan tanh trunc"""
_LIBDEVICE: dict[str, Callable[..., torch.Tensor]] = {
    **{name: getattr(torch, name) for name in _SAME_IN_TORCH.split()},
    "divide": torch.div,
    "div": torch.div,
    "rcp": torch.reciprocal,
    "rint": torch.round,
    "nearbyint": torch.round,
    "llrint": lambda x: x.round().long(),
    "round": lambda x: torch.where(x.frac().abs() == 0.5, x + x.frac(), x.round()),
    "fma": lambda x, y, z: x * y + z,
    "finitef": torch.isfinite,
}


def watch_triton(reached: Callable[[str], None]) -> None:
    """Call `reached` with `KERNEL@device` after each interpreted launch. This imports nothing."""
    if "triton" in sys.modules:
        _adapt(reached)
    else:
        sys.meta_path.insert(0, _AfterImport(lambda: _adapt(reached)))


class _AfterImport:
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def find_spec(self, name: str, path: Sequence[str] | None, _: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "triton" else None
        if spec and spec.loader and spec.origin:
            original = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                original(module)
                self._action()

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def _adapt(reached: Callable[[str], None]) -> None:
    try:
        interpreter = importlib.import_module("triton.runtime.interpreter")
    except ImportError:  # Without numpy nothing can be interpreted.
        return
    # Also on a GPU, where the project or the user may turn the interpreter on.
    _report_launches(interpreter.GridExecutor, reached)
    if os.environ.get("TRITON_INTERPRET", "0").lower() in ("1", "true", "on", "yes", "y"):
        # Timing needs a driver, and would let the two sides choose differently. The first wins.
        autotuner = importlib.import_module("triton.runtime.autotuner").Autotuner
        autotuner._bench = lambda *_, **__: [0.0, 0.0, 0.0]
        _patch_once_a_launch(interpreter)
        _supply_libdevice(interpreter)
        _supply_bfloat16(interpreter)


def _report_launches(executor: Any, reached: Callable[[str], None]) -> None:
    original = executor.__call__

    def launch(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        grid = self.grid
        self.grid = lambda meta: _within_limit(grid(meta) if callable(grid) else grid)
        result = original(self, *args, **kwargs)
        reached(f"{KERNEL}@{device_of((args, kwargs))}")
        return result

    executor.__call__ = launch


def _patch_once_a_launch(interpreter: Any) -> None:
    """Halve the time of a launch. Each call of a helper, such as `tl.sum`, patches `tl` anew."""
    patch, launch = interpreter._patch_lang, interpreter.GridExecutor.__call__
    patched: set[int] = set()

    def patch_once(function: Any) -> Any:
        if id(function.__globals__) in patched:
            return None
        patched.add(id(function.__globals__))
        return patch(function)

    def launch_afresh(*args: Any, **kwargs: Any) -> Any:
        patched.clear()
        return launch(*args, **kwargs)

    interpreter._patch_lang, interpreter.GridExecutor.__call__ = patch_once, launch_afresh


def _within_limit(grid: Any) -> tuple[Any, ...]:
    if math.prod(map(int, grid)) > MOST_PROGRAMS:
        raise unittest.SkipTest(f"over {MOST_PROGRAMS} programs: too slow in Triton's interpreter")
    return tuple(grid)


def _supply_libdevice(interpreter: Any) -> None:
    """Compute libdevice's functions with torch. The interpreter has none of them."""
    tl = interpreter.tl
    results = {torch.bool: tl.int1, torch.int64: tl.int64}

    def compute(function: Callable[..., torch.Tensor], *args: Any, **_: Any) -> Any:
        blocks = [arg for arg in args if isinstance(arg, tl.tensor)]
        like = max(
            blocks, key=lambda block: (block.handle.data.size, len(block.shape)), default=None
        )
        if like is None:
            return function(*(torch.tensor(float(getattr(x, "value", x))) for x in args)).item()
        plain = (
            x.handle.data if isinstance(x, tl.tensor) else getattr(x, "value", x) for x in args
        )
        result = function(*map(torch.tensor, plain))
        dtype = results.get(result.dtype, blocks[0].dtype.scalar)
        data = result.numpy().astype(interpreter._get_np_dtype(dtype))
        type_ = tl.block_type(dtype, list(data.shape)) if like.type.is_block() else dtype
        return tl.tensor(interpreter.TensorHandle(data, dtype), type_)

    for name in ("libdevice", "cuda.libdevice"):
        with contextlib.suppress(ImportError):
            module = importlib.import_module(f"triton.language.extra.{name}")
            for each in list(vars(module)):
                if function := _LIBDEVICE.get(re.sub(r"^fast_(\w+)f$|_rn$", r"\1", each)):
                    setattr(module, each, functools.partial(compute, function))


def _supply_bfloat16(interpreter: Any) -> None:
    """Compute in float32 and round. The interpreter would take the bits for integers."""
    tl, builder, handle = interpreter.tl, interpreter.InterpreterBuilder, interpreter.TensorHandle

    def is_narrow(value: Any) -> bool:
        return isinstance(value, handle) and value.dtype.scalar == tl.bfloat16

    def widen(value: Any) -> Any:
        if not is_narrow(value):
            return value
        return handle((value.data.astype("uint32") << 16).view("float32"), tl.float32)

    def narrow(value: Any) -> Any:
        bits = torch.tensor(value.data).bfloat16().view(torch.int16)
        return handle(bits.numpy().view("uint16"), tl.bfloat16)

    def in_float32(original: Any, keeps_dtype: bool) -> Any:
        def method(self: Any, first: Any, *rest: Any) -> Any:
            result = original(self, widen(first), *map(widen, rest))
            is_rounded = keeps_dtype and is_narrow(first) and result.data.dtype == "float32"
            return narrow(result) if is_rounded else result

        return method

    def cast(self: Any, value: Any, to: Any, original: Any = builder.cast_impl) -> Any:
        if to.scalar == tl.bfloat16:
            return narrow(original(self, widen(value), tl.float32))
        return original(self, widen(value), to)

    builder.cast_impl = cast
    for name in ("binary_op", "unary_op", "create_fma", "create_dot"):
        if hasattr(builder, name):
            setattr(builder, name, in_float32(getattr(builder, name), name != "create_dot"))

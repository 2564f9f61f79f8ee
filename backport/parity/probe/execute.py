"""Makes one recorded call again, and collects everything that it produced."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import os
from typing import Any, Callable

import torch

from .job import ProbeJob
from .kernels import Kernels
from .seeds import seed_all
from .values import is_array, leaves, load, map_tensors, tensors
from .variations import is_layout, vary

_M_PERTURB = -6
_LONGEST_MESSAGE = 200


class Executor:
    def __init__(self, job: ProbeJob) -> None:
        self._job = job
        self._kernels = Kernels(job)
        self._mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)
        # TF32 would hide real differences between devices.
        torch.backends.cudnn.allow_tf32 = False

    def find(self, call: dict[str, Any]) -> Any:
        for name in call["via"]:
            with contextlib.suppress(Exception):  # The other branch may not have that module.
                importlib.import_module(name)
        kind, module, name = call["kind"], call["module"], call["name"]
        if kind == "extension" and (module, name) in self._kernels.functions:
            return self._kernels.functions[module, name]
        owner = getattr(torch.ops, module) if kind == "op" else importlib.import_module(module)
        found = functools.reduce(getattr, name.split("."), owner)
        return getattr(found, "apply", found) if kind == "apply" else found

    def recorded_inputs(self, call: dict[str, Any]) -> Any:
        return load(os.path.join(self._job["recording"], call["id"] + ".pt"))

    def run(
        self,
        case: dict[str, Any],
        *,
        fill: int,
        gradients: bool,
        variation: str | None = None,
        on_cpu: bool = False,
        instead: Callable[..., Any] | None = None,
    ) -> dict[str, Any]:
        """Make the call and return its outcome. With `gradients`, every float input gets one."""
        call, variation = case["call"], variation or case["variation"]
        state = load(os.path.join(self._job["recording"], call["id"] + ".rng"))
        try:
            function = instead or self.find(call)
            is_kernel = call["kind"] in ("op", "extension")
            inputs = vary(self.recorded_inputs(call), variation, is_kernel, fill)
        except Exception as error:
            return _failure("missing", error)
        if on_cpu:
            inputs = vary(inputs, "to-cpu")
        if gradients:
            inputs = map_tensors(inputs, lambda t: t.detach().requires_grad_(t.is_floating_point()))
        arguments = {**dict(enumerate(inputs["args"])), **inputs["kwargs"]}
        arguments.update(inputs.get("state", {}))
        before = _snapshot(arguments, "argument")
        self._kernels.reached.clear()
        self._fill_fresh_memory(fill, case["device"])
        try:
            if call["kind"] == "module":
                function = _construct(function, inputs)
                arguments.update(function.named_parameters())
            seed_all(0)
            torch.set_rng_state(state)
            with torch.set_grad_enabled(call["grad"] or gradients):
                result = function(*inputs["args"], **inputs["kwargs"])
            found = {**_snapshot(result, "result"), **_snapshot(arguments, "argument")}
            found.update(_gradients(result, arguments, variation))
        except Exception as error:
            self._job.note_error(error)
            return _failure(type(error).__name__, error)
        finally:
            self._mallopt(_M_PERTURB, 0)
        same = [path for path, value in before.items() if _same(value, found.get(path))]
        ran = sorted(self._kernels.reached)
        return {"error": None, "message": "", "kernels": ran, "leaves": found, "unchanged": same}

    def _fill_fresh_memory(self, byte: int, device: str) -> None:
        """Make uninitialised memory read as `byte`, and not as what was there by chance."""
        self._mallopt(_M_PERTURB, byte ^ 0xFF)
        if device != "cpu":
            # Device allocators hand out again what was freed last, from a small and a large pool.
            with contextlib.suppress(AttributeError):
                getattr(torch, device).empty_cache()
            sizes = (2**20, 2**20, 2**20, 2**20, 2**26)
            blocks = [torch.full((n,), byte, dtype=torch.uint8, device=device) for n in sizes]
            blocks.clear()


def _failure(kind: str, error: Exception) -> dict[str, Any]:
    message = (str(error).strip().splitlines() or [""])[0][:_LONGEST_MESSAGE]
    return {"error": kind, "message": message, "kernels": [], "leaves": {}, "unchanged": []}


def _construct(cls: Any, inputs: dict[str, Any]) -> Any:
    """Make a Module with this side's own constructor, and give it the recorded weights."""
    torch.manual_seed(0)
    layer = cls(*inputs["constructor"]["args"], **inputs["constructor"]["kwargs"])
    own = {**dict(layer.named_parameters()), **dict(layer.named_buffers())}
    for name, tensor in inputs["state"].items():
        if name not in own:
            raise AttributeError(f"{cls.__name__} has no parameter or buffer {name}")
        own[name].data = tensor.detach()
    return layer.train(inputs["training"])


def _snapshot(value: Any, name: str) -> dict[str, Any]:
    return {path: _copy(leaf) for path, leaf in leaves(value, name)}


def _copy(leaf: Any) -> Any:
    if is_array(leaf) and leaf.dtype.kind in "biufc":
        leaf = torch.tensor(leaf.copy())
    if isinstance(leaf, float):
        leaf = torch.tensor(leaf, dtype=torch.float64)
    if isinstance(leaf, torch.Tensor):
        data = leaf.detach().dequantize() if leaf.is_quantized else leaf.detach()
        data = data if data.layout == torch.strided else data.to_dense()
        return data.cpu().clone(memory_format=torch.contiguous_format)
    if leaf is None or isinstance(leaf, (bool, int, str, bytes)):
        return leaf
    return f"<{type(leaf).__name__}>"


def _same(one: Any, other: Any) -> bool:
    if not (isinstance(one, torch.Tensor) and isinstance(other, torch.Tensor)):
        return type(one) is type(other) and bool(one == other)
    if one.shape != other.shape or one.dtype != other.dtype:
        return False
    return bool(((one == other) | ((one != one) & (other != other))).all())


class _Weigh(torch.autograd.Function):
    """A scalar whose gradients are the weights. `grad_outputs` would cost an import of sympy."""

    @staticmethod
    def forward(ctx: Any, weights: list[torch.Tensor], *outputs: torch.Tensor) -> torch.Tensor:
        ctx.weights = weights
        return torch.zeros((), device=outputs[0].device)

    @staticmethod
    def backward(ctx: Any, *_: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return (None, *ctx.weights)


def _gradients(result: Any, arguments: Any, variation: str) -> dict[str, Any]:
    outputs = [tensor for tensor in tensors(result) if tensor.requires_grad]
    inputs = {
        path: leaf
        for path, leaf in leaves(arguments, "gradient of argument")
        if isinstance(leaf, torch.Tensor) and leaf.requires_grad
    }
    if not outputs or not inputs:
        return {}
    # Unequal weights: all ones would hide a backward that ignores or misplaces its input.
    generator = torch.Generator().manual_seed(0)
    draw = functools.partial(torch.rand, generator=generator, dtype=torch.float64)
    weights = [(0.5 + draw(out.shape)).to(out) for out in outputs]
    if is_layout(variation):
        weights = vary(weights, variation)
    try:
        with torch.enable_grad():
            total = _Weigh.apply(weights, *outputs)  # type: ignore[no-untyped-call]
        found = torch.autograd.grad(total, list(inputs.values()), allow_unused=True)
    except Exception as error:
        return {"backward": f"<raises {type(error).__name__}>"}
    return {path: _copy(gradient) for path, gradient in zip(inputs, found)}

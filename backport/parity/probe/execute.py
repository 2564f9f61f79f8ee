"""Makes one recorded call again, and collects everything that it produced."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import os
import random
import sys
import time
from dataclasses import replace
from typing import Any, Callable, Iterator, Sequence

import torch

from . import stand_in
from .fresh_memory import FreshMemory
from .guards import guarded
from .job import ProbeJob
from .kernels import Kernels
from .outcome import failure, gradients, has_raised, same, snapshot
from .protocol import (
    Call,
    ReplayCalls,
    ReplayCase,
)
from .subject import Subject
from .values import dump, leaves, load, map_tensors
from .variations import Step, entries, vary

UNSUPPORTED = "unsupported"
"""The error of a call that an emulator cannot make."""

_LARGEST_KEPT_FILE = 2**23


class Executor:
    def __init__(self, job: ProbeJob, task: ReplayCalls) -> None:
        self._job, self._task = job, task
        self._kernels = Kernels(job)
        self._fresh_memory = FreshMemory()
        self._small_file = functools.lru_cache(maxsize=32)(job.read)
        self._random_state = functools.lru_cache(maxsize=256)(lambda path: load(job.read(path)))
        # TF32 and HF32 would hide real differences between devices.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        os.environ.setdefault("TRITON_F32_DEFAULT", "ieee")
        if "npu" in job.settings.devices:
            npu = importlib.import_module("torch_npu").npu
            npu.conv.allow_hf32 = npu.matmul.allow_hf32 = False

    def module_of(self, call: Call) -> str:
        """Return the module that has the function on this side, where it may have moved."""
        return self._task.moved.get(f"{call.module}:{call.name}", call.module)

    def find(self, call: Call) -> Any:
        for name in call.via:
            with contextlib.suppress(Exception):  # The other branch may not have that module.
                importlib.import_module(self._task.moved.get(name, name))
        kind, module, name = call.kind, self.module_of(call), call.name
        if kind == "extension":
            loaded = self._kernels.functions
            named = [function for key, function in loaded.items() if key[1] == name]
            if (module, name) in loaded or len(named) == 1:
                return loaded.get((module, name), named[0])
        owner = getattr(torch.ops, module) if kind == "op" else importlib.import_module(module)
        found = functools.reduce(getattr, name.split("."), owner)
        return getattr(found, "apply", found) if kind == "apply" else found

    def _recorded(self, case: ReplayCase, suffix: str) -> str:
        return os.path.join(self._task.folders.calls[case.origin], case.call.id + suffix)

    def subject(self, case: ReplayCase, steps: Sequence[Step]) -> Subject:
        """Load a recorded call, and apply the steps to it."""
        read = self._small_file if case.call.size < _LARGEST_KEPT_FILE else self._job.read
        subject = Subject(case.call, load(read(self._recorded(case, ".pt"))))
        vary(subject, steps)
        return subject

    def record_cut_down(self, case: ReplayCase, steps: Sequence[Step]) -> Call:
        """Store a smaller form of a call as a call of its own."""
        content = dump(self.subject(case, steps).inputs)
        call = replace(case.call, id=f"{case.call.id}-cut", size=len(content), is_cut_down=True)
        new = replace(case, call=call)
        self._job.store(self._recorded(new, ".pt"), content)
        self._job.store(self._recorded(new, ".rng"), self._job.read(self._recorded(case, ".rng")))
        return call

    def run(
        self,
        case: ReplayCase,
        *,
        fill: int,
        with_gradients: bool,
        steps: Sequence[Step] | None = None,
        seed: int | None = None,
        instead: Callable[..., Any] | None = None,
        reverse_threads: bool = False,
    ) -> dict[str, Any]:
        """Make the call and return its outcome. With a `seed`, it gets other random draws."""
        call, steps = case.call, case.steps if steps is None else steps
        try:
            function = instead or self.find(call)
            inputs = self.subject(case, steps).inputs
        except Exception as error:
            return failure("missing", error)
        if with_gradients:
            inputs = requiring_gradients(inputs)
        arguments = {**dict(enumerate(inputs["args"])), **inputs["kwargs"]}
        if "restore" not in inputs:
            arguments.update(inputs.get("state", {}))
        before = snapshot(arguments, "argument")
        watch = _KernelWatch(fill, steps)
        self._kernels.reached.clear()
        self._kernels.around = watch.around
        settings = _global_settings()
        self._fresh_memory.fill(fill, case.device)
        stand_in.reverse_threads(reverse_threads)
        launches: dict[str, Any] = {}
        try:
            if call.kind == "module":
                function = _construct(function, inputs)
                if "restore" not in inputs:
                    arguments.update(function.named_parameters())
            draws = self._seed(case, seed)
            with stand_in.recording() as launches:
                with torch.set_grad_enabled(call.grad or with_gradients):
                    mode, started = torch.is_grad_enabled(), time.thread_time()
                    result = _call(function, inputs, steps)
                    seconds = time.thread_time() - started
                    has_changed = (mode, settings) != (torch.is_grad_enabled(), _global_settings())
                found = {**snapshot(result, "result"), **snapshot(arguments, "argument")}
                started = time.thread_time()
                found.update(
                    gradients(result, arguments, lambda w: weights_in_layout(w, call, steps))
                )
                seconds += time.thread_time() - started
        except Exception as error:
            if not steps:
                self._job.note_error(error)
            return _unsupported(launches) or failure(type(error).__name__, error)
        finally:
            self._fresh_memory.stop_filling()
            self._kernels.around = None
            stand_in.reverse_threads(False)
            _restore(settings)
        if unsupported := _unsupported(launches):  # The project or a backward pass hid the error.
            return unsupported
        faults = [*sorted(watch.overruns), *launches.get("faults", ())]
        has_drawn = draws != _random_states(case.device)
        effects = ["leaves torch's settings changed"] * has_changed
        effects += ["changes the state of a global random generator"] * has_drawn
        return {
            "error": None,
            "message": "",
            "kernels": sorted(self._kernels.reached),
            "leaves": {**launches.get("sent", {}), **found},
            "launches": {**launches, "sent": list(launches["sent"])} if "sent" in launches else {},
            "unchanged": [path for path, old in before.items() if same(old, found.get(path))],
            "differentiable": [
                path for path, leaf in leaves(result, "result") if getattr(leaf, "requires_grad", 0)
            ],
            "faults": faults,
            "effects": faults + effects,
            "overruns": bool(watch.overruns),
            "passed": {name: each.hexdigest() for name, each in watch.passed.items()},
            "draws": has_drawn,
            "seconds": seconds,
            "emulators_cost": launches.get("cost", 0),
        }

    def kernels_of(
        self, case: ReplayCase, run: Callable[[], dict[str, Any]]
    ) -> tuple[dict[str, Any], list[str]]:
        """Make a call, and list all the kernels that it reached. Only plain calls are profiled."""
        # On a real device, no line counts show whether C++ ran an op there or on the CPU.
        is_on_real_device = case.device != "cpu" and not stand_in.name()
        if is_on_real_device or case.steps not in ([], [["gradients"]]):
            outcome = run()
            return outcome, outcome["kernels"]
        with self._kernels.watching_dispatcher(case.device) as dispatched:
            outcome = run()
        # The profiler also lists a kernel that refused its arguments.
        if has_raised(outcome):
            return outcome, outcome["kernels"]
        return outcome, sorted({*outcome["kernels"], *dispatched})

    def _seed(self, case: ReplayCase, seed: int | None) -> list[Any]:
        random.seed(seed or 0)
        if "numpy" in sys.modules:
            sys.modules["numpy"].random.seed(seed or 0)
        if case.device != "cpu":
            torch.manual_seed(seed or 0)
        if seed is None:
            torch.set_rng_state(self._random_state(self._recorded(case, ".rng")))
        else:
            torch.default_generator.manual_seed(seed)
        return _random_states(case.device)


def _unsupported(launches: dict[str, Any]) -> dict[str, Any] | None:
    if not (what := launches.get("unsupported")):
        return None
    error = RuntimeError(f"the emulator cannot run {what}")
    return {**failure(UNSUPPORTED, error), "is_too_large": launches["is_too_large"]}


class _KernelWatch:
    """In a recorded call, notes what each kernel is passed. In a variation, guards its memory."""

    def __init__(self, fill: int, steps: Sequence[Step]) -> None:
        self._fill, self._steps = fill, steps
        self._is_guarded = bool(steps) and all(entry.is_guarded for entry in entries(steps))
        self.overruns: set[str] = set()
        self.passed: dict[str, Any] = {}

    @contextlib.contextmanager
    def around(self, kernel: str, arguments: Any) -> Iterator[None]:
        if not self._steps:
            described = [(path, _described(leaf)) for path, leaf in leaves(arguments)]
            self.passed.setdefault(kernel, hashlib.sha256()).update(repr(described).encode())
        damaged: list[int] = []
        with guarded(arguments if self._is_guarded else (), self._fill, damaged):
            yield
        for place in damaged:
            self.overruns.add(f"the kernel {kernel} writes outside its tensor argument {place}")


def _described(leaf: Any) -> object:
    if not isinstance(leaf, torch.Tensor):
        return leaf if isinstance(leaf, (bool, int, float, str)) else type(leaf).__name__
    if leaf.layout != torch.strided or leaf.is_quantized or leaf.is_complex():
        return leaf.shape, leaf.dtype
    flat = leaf.detach().flatten()
    sample = stand_in.to_cpu(flat[:: len(flat) // 256 + 1]).double().tolist()
    return leaf.shape, leaf.stride(), leaf.dtype, sample


def requiring_gradients(inputs: Any) -> Any:
    return map_tensors(inputs, lambda t: t.detach().requires_grad_(t.is_floating_point()))


def weights_in_layout(weights: Any, call: Call, steps: Sequence[Step]) -> Any:
    """Give the weights of a backward pass the strides that a basic variation gave the inputs."""
    pairs = zip(steps, entries(steps))
    return vary(Subject(call, weights), [step for step, e in pairs if e.is_layout and e.is_basic])


def _call(function: Any, inputs: dict[str, Any], steps: Sequence[Step]) -> Any:
    for step, entry in zip(steps, entries(steps)):
        if entry.context:
            return entry.context(function, inputs["args"], inputs["kwargs"], *step[1:])
    return function(*inputs["args"], **inputs["kwargs"])


def _global_settings() -> tuple[int, torch.dtype, bool]:
    is_deterministic = torch.are_deterministic_algorithms_enabled()
    return torch.get_num_threads(), torch.get_default_dtype(), is_deterministic


def _restore(settings: tuple[int, torch.dtype, bool]) -> None:
    if settings != _global_settings():
        torch.set_num_threads(settings[0])
        torch.set_default_dtype(settings[1])
        torch._C._set_deterministic_algorithms(settings[2])


def _random_states(device: str) -> list[Any]:
    # The start of a state holds its position, and the first of its numbers.
    states: list[Any] = [random.getstate(), torch.get_rng_state()[:64].tolist()]
    if "numpy" in sys.modules:
        states.append(sys.modules["numpy"].random.get_state()[2:])
    if device != "cpu" and hasattr(getattr(torch, device), "get_rng_state"):
        states.append(getattr(torch, device).get_rng_state().tolist())
    return states


def _construct(cls: Any, inputs: dict[str, Any]) -> Any:
    """Make a Module with this side's own constructor, and give it the recorded weights."""
    if inputs.get("restore") == "pickled":
        return load(inputs["pickled"])
    torch.default_generator.manual_seed(0)
    layer = cls(*inputs["constructor"]["args"], **inputs["constructor"]["kwargs"])
    if inputs.get("restore") == "saved":
        weights = load(inputs["saved"])
        for like in [tensor for tensor in weights.values() if torch.is_floating_point(tensor)][:1]:
            layer.to(like)
        torch.nn.Sequential(layer).load_state_dict(weights)
        return layer.train(inputs["training"])
    own = {**dict(layer.named_parameters()), **dict(layer.named_buffers())}
    for name, tensor in inputs["state"].items():
        if name not in own:
            raise AttributeError(f"{cls.__name__} has no parameter or buffer {name}")
        own[name].data = tensor.detach()
    return layer.train(inputs["training"])

"""Runs launches, and keeps the record of them."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Callable, ContextManager, Iterator

import torch

from . import made_up, origins
from .launch import Launch
from .library import fresh_byte
from .memory import holds_only


@dataclass
class Recording:
    operators: list[str] = field(default_factory=list)
    sent: dict[str, Any] = field(default_factory=dict)
    """A copy of each argument of each launch, by a description of its place."""
    attributes: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each launch, the place in `sent` of each attribute."""
    optional: list[str] = field(default_factory=list)
    """The places in `sent` that an operator may not care about."""
    doubts: set[str] = field(default_factory=set)
    """Why agreeing with it would show too little."""

    def add(self, launch: Launch) -> None:
        self.operators.append(launch.operator)
        number = self.operators.count(launch.operator)
        title = f"`{launch.operator}`" + (f", launch {number}" if number > 1 else "")
        self.attributes[title] = {}
        for name, (kind, value) in launch.attributes.items():
            place = self.attributes[title][name] = f"{title}: attribute `{name}`"
            self.sent[place] = f"{kind} {value}"
        for name, tensor in launch.inputs.items():
            self.sent[f"{title}: {name}"] = None if tensor is None else _copy(tensor)
        optional: dict[str, Any] = {f"the layout of {n}": v for n, v in launch.layouts.items()}
        for name, tensor in launch.outputs.items():
            dtype = str(tensor.dtype).replace("torch.", "")
            self.sent[f"{title}: {name}"] = f"{dtype} of shape {list(tensor.shape)}"
            optional[f"what {name} holds before"] = blank_content(tensor) or _copy(tensor)
        for name, value in optional.items():
            self.sent[f"{title}: {name}"] = value
            self.optional.append(f"{title}: {name}")
        if not launch.is_whole:
            self.doubts.add(f"not all arguments of `{launch.operator}` could be read")


activity: Counter[str] = Counter()
"""How many `launches` there were, and how many of torch's own `ops` ran on NPU tensors."""
_recordings: list[Recording] = []
_answers: list[Callable[[Launch], None]] = [made_up.fill]
_thread = threading.local()


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def blank_content(tensor: torch.Tensor) -> str:
    """Say what a tensor holds if that is no data."""
    if holds_only(tensor, 0):
        return "zeros"
    return "unwritten memory" if holds_only(tensor, fresh_byte()) else ""


@contextlib.contextmanager
def recording() -> Iterator[Recording]:
    """Record the launches of all threads."""
    _recordings.append(new := Recording())
    try:
        with origins.following():
            yield new
    finally:
        _recordings.pop()


@contextlib.contextmanager
def answered_by(model: Callable[[Launch], None]) -> Iterator[None]:
    """Let a function write the outputs of each launch, in place of the made-up values."""
    _answers.append(model)
    try:
        yield
    finally:
        _answers.pop()


def large_integers() -> ContextManager[None]:
    """Make up indices that would not survive a cast to a narrow dtype."""
    return answered_by(functools.partial(made_up.fill, least_integer=made_up.LARGE))


@contextlib.contextmanager
def inside_torch_npu() -> Iterator[list[Launch] | None]:
    """Collect this thread's launches, and do not record them. Yield None if that is so already."""
    if getattr(_thread, "inner", None) is not None:
        yield None
        return
    _thread.inner = []
    try:
        yield _thread.inner
    finally:
        _thread.inner = None


def record(launch: Launch) -> None:
    for each in _recordings:
        each.add(launch)


def run(launch: Launch) -> None:
    activity["launches"] += 1
    inner = getattr(_thread, "inner", None)
    if inner is None:
        record(launch)
    else:
        inner.append(launch)
    _answers[-1](launch)
    origins.mark(launch.outputs.values(), launch.operator)


def note_host_read(operator: str) -> None:
    """Code that looks at made-up values may take a path that it would on no NPU."""
    if getattr(_thread, "inner", None) is None:
        for each in _recordings:
            each.doubts.add(f"it reads the output of `{operator}`, which is made up")

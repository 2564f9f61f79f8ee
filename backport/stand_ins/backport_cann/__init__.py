"""The Python half of the stand-in for CANN. Importing it makes the real torch_npu usable.

It runs in the project's interpreter, Python 3.8 or newer. torch's own ops on NPU tensors are
computed on the CPU. Any other launch is recorded, and its outputs get made-up values.
"""

from __future__ import annotations

import importlib

from . import aclnn, aclop, library, on_cpu, torch_npu_ops
from .launch import Launch
from .launches import Recording, activity, answered_by, large_integers, recording
from .library import fill_fresh_memory
from .memory import on_host

__all__ = [
    "COMPUTES",
    "Launch",
    "Recording",
    "answered_by",
    "count",
    "fill_fresh_memory",
    "large_integers",
    "on_host",
    "recording",
]

COMPUTES = False


def count(kind: str) -> int:
    """Count the `launches`, or the `ops` of torch that ran on the device."""
    return activity[kind]


library.serve({**aclop.FUNCTIONS, **aclnn.FUNCTIONS}, otherwise=aclnn.plan)
importlib.import_module("torch_npu")
_KERNELS = (on_cpu.register(), torch_npu_ops.register())
"""torch removes them when these objects are freed."""

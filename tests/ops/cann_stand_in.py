"""Runs the compiled NPU code on CPU tensors, checking each CANN call against its prototype."""

import json
import mmap
import re
from dataclasses import replace
from pathlib import Path

import msgspec
import torch
from backport_ops.build import kernel_sources
from backport_ops.build.cache import build_library
from backport_ops.build.toolchain import find_torch_npu
from torch.utils._python_dispatch import TorchDispatchMode

from tests.ops import cann_models
from tests.ops.precompiled import precompiled_npu_headers

HERE = Path(__file__).parent
PROTOTYPES = msgspec.toml.decode((HERE / "cann_prototypes.toml").read_bytes())["operators"]
DTYPE_NAMES = {
    torch.float16: "f16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.int32: "i32",
    torch.int64: "i64",
}


class BadCall(Exception):
    """An adapter's call does not fit the operator."""


def check_call(operator, inputs, outputs, attributes):
    """Tensors come as (name, tensor) pairs, and attributes as {name: (type, value)}."""
    if operator not in PROTOTYPES:
        raise BadCall(f"CANN has no operator {operator}")
    prototype = PROTOTYPES[operator]
    for kind, given in (("inputs", inputs), ("outputs", outputs)):
        wanted = [name.rstrip("?") for name, _ in prototype[kind]]
        if (names := [name for name, _ in given]) != wanted:
            raise BadCall(f"{operator} has the {kind} {wanted}, not {names}")
        for (name, dtypes), (_, tensor) in zip(prototype[kind], given, strict=True):
            if tensor is None:
                if not name.endswith("?"):
                    raise BadCall(f"{operator} needs {name}")
            elif dtypes != "any" and DTYPE_NAMES.get(tensor.dtype) not in dtypes.split():
                raise BadCall(f"{operator} takes {name} as {dtypes}, not {tensor.dtype}")
    types = {name.rstrip("!"): kind for name, kind in prototype["attributes"].items()}
    for name, (kind, _) in attributes.items():
        if name not in types:
            raise BadCall(f"{operator} has no attribute {name}")
        if kind != types[name]:
            raise BadCall(f"{operator} takes {name} as {types[name]}, not {kind}")
    for name in prototype["attributes"]:
        if name.endswith("!") and name[:-1] not in attributes:
            raise BadCall(f"{operator} needs the attribute {name[:-1]}")


class StandIn:
    """Serves the calls of adapters that were linked with cann_stand_in.cpp. One per process."""

    def __init__(self):
        self.called = set()
        self.chip = "Ascend910B3"
        self.cann = torch.library.Library("cann", "DEF")
        self.cann.define("chip() -> str")
        self.cann.impl("chip", lambda: self.chip, "CompositeExplicitAutograd")
        self.cann.define(
            "run(str operator, str[] names, Tensor?[] inputs, Tensor(a!)[] outputs, "
            "str attributes) -> ()"
        )
        self.cann.impl("run", self.run, "CPU")
        self.npu = torch.library.Library("npu", "FRAGMENT")
        for wrapper in cann_models.WRAPPERS:
            self.npu.define(_real_schema(wrapper.__name__))
            self.npu.impl(wrapper.__name__, wrapper, "CPU")

    def load(self, owner, sources):
        stand_in = (HERE / "cann_stand_in.cpp").read_bytes()
        sources = {**sources, "npu/cann.cpp": stand_in}
        with precompiled_npu_headers() as toolchain:
            flags = tuple(flag for flag in toolchain.link_flags if flag != "-ltorch_npu")
            toolchain = replace(toolchain, link_flags=flags)
            torch.ops.load_library(build_library(toolchain, sources, f"{HERE} {owner}"))

    def load_mutant(self, key, file, edits):
        """Loads one adapter with `edits` made to it, under a dispatch key of its own."""
        sources = kernel_sources("npu")
        text = sources[file].decode()
        for old, new in {**edits, "PrivateUse1": key}.items():
            assert old in text, f"{file} no longer holds {old}"
            text = text.replace(old, new)
        headers = {name: content for name, content in sources.items() if name.endswith(".h")}
        self.load(key, {**headers, file: text.encode()})

    def run(self, operator, names, inputs, outputs, attributes):
        attributes = json.loads(attributes)
        named = list(zip(names, [*inputs, *outputs], strict=True))
        check_call(operator, named[: len(inputs)], named[len(inputs) :], attributes)
        self.called.add(operator)
        values = {name: value for name, (_, value) in attributes.items()}
        try:
            results = cann_models.OPERATORS[operator](*inputs, **values)
        except ValueError as error:
            raise BadCall(f"{operator} was given the wrong tensors: {error}") from error
        results = results if isinstance(results, tuple) else [results]
        for (name, output), result in zip(named[len(inputs) :], results, strict=True):
            if output.shape != result.shape or not output.is_contiguous():
                raise BadCall(f"{operator} needs a dense {name} of shape {tuple(result.shape)}")
            output.copy_(result)


def _real_schema(name):
    """The schema that torch_npu's library registers, with no defaults left for torch to omit."""
    with (
        open(find_torch_npu() / "lib" / "libtorch_npu.so", "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        start = content.find(f"{name}(Tensor".encode())
        assert start >= 0, f"torch_npu no longer has {name}"
        schema = content[start : content.find(b"\0", start)].decode()
    return re.sub(r"=(\[.*?\]|\w+)", "", schema)


class OnKernelsOf(TorchDispatchMode):
    """Sends our ops to the kernels of a dispatch key, wherever their tensors are."""

    def __init__(self, key):
        super().__init__()
        self.key = key

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace != "backport_ops":
            return op(*args, **(kwargs or {}))
        assert torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), self.key), op
        return op._op_dk(getattr(torch._C.DispatchKey, self.key), *args)

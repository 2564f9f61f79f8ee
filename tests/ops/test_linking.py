"""The CUDA and NPU code compiles, links, and needs only symbols that its libraries export."""

import subprocess
from dataclasses import replace

import pytest
from backport_ops.build import build
from backport_ops.build.cache import build_library
from backport_ops.build.toolchain import TORCH, find_torch_npu
from backport_ops.samples import OPS

from tests.ops.precompiled import build_npu
from tests.ops.support import kernel_names, require_toolchain

pytestmark = pytest.mark.slow


def built(backend):
    require_toolchain(backend)
    return build_npu() if backend == "npu" else build(backend)


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def unresolved_symbols(library, providers):
    def symbols(path, *options):
        lines = output_of("nm", "--dynamic", "--format=posix", *options, path).splitlines()
        return {name: kind for name, kind, *_ in map(str.split, lines)}

    # The system's libraries version their symbols, so the linker has found those already.
    needed = {name for name, kind in symbols(library).items() if kind == "U" and "@" not in name}
    for provider in providers:
        needed -= set(symbols(provider, "--defined-only"))
    return needed


def torch_libraries():
    names = ("libc10.so", "libtorch_cpu.so", "libtorch_cuda.so")
    return [path for name in names if (path := TORCH / "lib" / name).exists()]


def test_cuda_library_needs_only_what_torch_has():
    missing = unresolved_symbols(built("cuda"), torch_libraries())
    # A CPU-only torch declares this one function of its stable ABI, but leaves it out.
    assert missing <= {"aoti_torch_get_current_cuda_stream"}


def test_npu_library_needs_only_what_torch_and_torch_npu_have():
    library = built("npu")
    providers = [*torch_libraries(), find_torch_npu() / "lib" / "libtorch_npu.so"]
    # These belong to CANN's libraries, which torch_npu loads.
    from_cann = {"aclopCreateAttr", "aclopDestroyAttr", "aclrtGetSocName"}
    assert unresolved_symbols(library, providers) <= from_cann


@pytest.mark.parametrize("backend", ["cpu", "cuda", "npu"])
def test_backend_registers_every_op(backend):
    content = built(backend).read_bytes()
    assert len(kernel_names()) == 2 * len(OPS) - 1  # nms has no backward pass.
    assert [name for name in kernel_names() if f"{name}\0".encode() not in content] == []


def test_a_symbol_that_nothing_exports_is_found():
    toolchain = replace(require_toolchain("cpu"), link_flags=())
    source = b'extern "C" int absent(); int value = absent();'
    library = build_library(toolchain, {"cpu/unit.cpp": source}, __file__)
    assert unresolved_symbols(library, torch_libraries()) == {"absent"}

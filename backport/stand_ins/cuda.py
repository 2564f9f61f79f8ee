"""Builds the CUDA emulator as a toolkit: nvcc, headers and libraries.

emulator/ has the C++, nvcc/ the compiler, and backport_cuda/ what torch imports.
"""

import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from backport import cache
from backport.build import Interpreter
from backport.build.compile_only import MISSING_HEADERS, standard_of_torch
from backport.build.cpu_only import switches_for_cuda
from backport.build.interpreter import StandInUse, described_again
from backport.git import Repo, Tree
from backport.locks import digest
from backport.progress import Progress
from backport.stand_ins.tools import Unavailable, before, run_tool
from backport.temporary import make_empty

_HERE = Path(__file__).parent
_MODULE = "backport_cuda"
_LIBRARY = "libemulator.so"
_OTHER_NAMES = ("cudart", "cuda", "c10_cuda", "torch_cuda")
_OLDEST_TORCH = (2, 5)
"""The first that imports a device's package by itself."""
_TOOLS = ("c++", "cc", "nm", "readelf", "objcopy", "ldd")
_REPLACED_HEADERS = {
    "host.h": """cuda.h cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h driver_types.h
        device_functions.h vector_types.h vector_functions.h builtin_types.h""",
    "halves.h": "cuda_fp16.h cuda_bf16.h",
    "complex.h": "thrust/complex.h",
    "torch_atomics.h": "ATen/cuda/Atomic.cuh",
    "torch_context.h": """ATen/cuda/CUDAContext.h ATen/cuda/CUDAContextLight.h
        ATen/cuda/Exceptions.h c10/cuda/CUDAGuard.h c10/cuda/CUDAStream.h c10/cuda/CUDAException.h
        c10/cuda/CUDAFunctions.h c10/cuda/CUDACachingAllocator.h""",
}
"""By the header of ours that takes their place."""
_NVCC = """#!/bin/sh
exec {python} -I -S -c 'import sys; sys.path.append(sys.argv[1]); from nvcc import driver
sys.exit(driver.main(sys.argv[2], sys.argv[3:]))' {code} {toolkit} "$@"
"""


def prepare(
    python: Interpreter, repo: Repo | None, trees: Sequence[Tree], progress: Progress
) -> Interpreter:
    if python.torch_series < _OLDEST_TORCH:
        raise Unavailable("The CUDA emulator needs torch 2.5 or newer.", "Give --python one.")
    if missing := [tool for tool in _TOOLS if not python.program(tool)]:
        raise Unavailable(f"The CUDA emulator needs {missing[0]}.", "Install g++ and binutils.")
    toolkit = _toolkit(python, progress)
    env = {name: value for tree in trees for name, value in switches_for_cuda(tree).items()}
    env |= {
        **dict.fromkeys(("CUDA_HOME", "CUDA_PATH"), str(toolkit)),
        "TORCH_CUDA_ARCH_LIST": "9.0",
        "TORCH_DEVICE_BACKEND_AUTOLOAD": "1",
        "PATH": before([toolkit / "bin"], python.env["PATH"]),
        "LD_LIBRARY_PATH": before([toolkit / "lib64"], python.env.get("LD_LIBRARY_PATH")),
        "PYTHONPATH": before([toolkit / "site"], python.env.get("PYTHONPATH")),
    }
    sandbox = python.sandbox.with_env(env).allowing(read=[toolkit])
    use = StandInUse("cuda", _MODULE, (), toolkit=str(toolkit))
    with progress.step("Trying the CUDA emulator"):
        found = described_again(python, sandbox, use)
    if "cuda" not in found.devices:
        cause = f"The CUDA emulator does not work with torch {python.torch}: {found.torch_error}."
        raise Unavailable(cause, "Give --python another interpreter, or use a GPU.")
    return replace(found, devices=found.devices | {"cuda": "stand-in"}, stand_in=use)


def _toolkit(python: Interpreter, progress: Progress) -> Path:
    """A change to our code gives another folder, so that projects are built again."""
    files = [Path(__file__), *_HERE.glob("emulator/**/*.*"), *_HERE.glob("nvcc/*.py")]
    key = digest([file.read_text() for file in sorted(files)], str(_HERE), python.toolchain)
    with cache.entry("stand-ins", key, "the CUDA emulator", progress) as folder:
        if not (folder / "built").exists():
            make_empty(folder)
            _write_headers(folder / "include")
            _write_programs(python, folder)
            with progress.step("Building the CUDA emulator"):
                _build_library(python, folder / "lib64")
            (folder / "built").touch()
        return folder


def _write_headers(folder: Path) -> None:
    for ours, names in _REPLACED_HEADERS.items():
        for name in names.split():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(f"#include <emulator/{ours}>\n")
    (folder / "c10/cuda/impl").mkdir()
    (folder / "c10/cuda/impl/cuda_cmake_macros.h").touch()
    for each in (_HERE / "emulator/include/emulator", *MISSING_HEADERS.iterdir()):
        (folder / each.name).symlink_to(each)


def _write_programs(python: Interpreter, folder: Path) -> None:
    places = {"python": python.path, "code": _HERE, "toolkit": folder}
    (nvcc := folder / "bin/nvcc").parent.mkdir()
    nvcc.write_text(_NVCC.format_map({k: shlex.quote(str(v)) for k, v in places.items()}))
    nvcc.chmod(0o755)
    (about := folder / f"site/{_MODULE}-0.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text(f"Name: {_MODULE}\nVersion: 0\n")
    (about / "entry_points.txt").write_text(f"[torch.backends]\n{_MODULE} = {_MODULE}:start\n")
    (folder / "site" / _MODULE).symlink_to(_HERE / _MODULE)


def _build_library(python: Interpreter, folder: Path) -> None:
    folder.mkdir()
    runtime, torch = _HERE / "emulator/runtime", python.torch_dir
    common = [f"-std=c++{standard_of_torch(python)}", "-fPIC", f"-I{runtime.parent / 'include'}"]
    common += [f"-D_GLIBCXX_USE_CXX11_ABI={int(python.cxx11_abi)}"]
    launcher = ["ccache"] if python.program("ccache") else []
    # torch's headers are slow to optimise, and the time is spent in the other files.
    for_torch = [f"-isystem{torch}/include", "-DAT_PER_OPERATOR_HEADERS", "-O0"]
    device = ["-c", str(runtime / "torch_device.cpp"), "-o", "torch_device.o"]
    run_tool(python, folder, [*launcher, "c++", *common, *for_torch, *device], read=[])
    others = [
        str(runtime / f"{name}.cpp") for name in ("memory", "accesses", "addresses", "threads")
    ]
    link = ["-shared", "-O2", "-flto", "-fno-semantic-interposition", f"-Wl,-soname,{_LIBRARY}"]
    libraries = [f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib", "-lc10", "-ltorch_cpu"]
    command = ["c++", *common, *link, *others, "torch_device.o", *libraries, "-o", _LIBRARY]
    run_tool(python, folder, command, read=[])
    for name in _OTHER_NAMES:
        (folder / f"lib{name}.so").symlink_to(_LIBRARY)

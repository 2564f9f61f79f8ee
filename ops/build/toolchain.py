"""Finds each backend's compiler and decides its flags."""

import importlib.util
import os
import re
import shlex
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import torch

# A wheel has include/ and lib/ inside the package, and conda has them in the environment.
_PACKAGE = Path(torch.__file__).parent
TORCH = _PACKAGE if (_PACKAGE / "include" / "torch").is_dir() else Path(sys.prefix)
# The oldest torch whose stable ABI has everything that the kernels call: 2.11.
STABLE_ABI = "-DTORCH_TARGET_VERSION=0x020b000000000000"


class BuildError(RuntimeError):
    """A backend could not be built. The message says why, and what to do."""


@dataclass(frozen=True)
class Toolchain:
    """How to turn the sources in `kernels/<backend>/` into one shared library."""

    backend: str
    suffix: str
    compiler: tuple[str, ...]
    flags: tuple[str, ...]
    link_flags: tuple[str, ...]


def find_toolchain(backend: str) -> Toolchain:
    """The toolchain for `backend`, or a BuildError that names what is missing."""
    finders = {"cpu": _cpu, "cuda": _cuda, "npu": _npu}
    if backend not in finders:
        raise BuildError(f"there is no backend '{backend}'; choose from {', '.join(finders)}")
    return finders[backend]()


def find_program(name: str, *also: str) -> str | None:
    """Looks on PATH, then beside the interpreter, whose environment may not be activated."""
    folders = [*os.get_exec_path(), sysconfig.get_path("scripts"), *also]
    return shutil.which(name, path=os.pathsep.join(folders))


def find_torch_npu() -> Path:
    """torch_npu's folder. It is never imported here, since that needs CANN."""
    if named := os.environ.get("BACKPORT_TORCH_NPU"):
        folder = Path(named).absolute()
    elif (spec := importlib.util.find_spec("torch_npu")) and spec.origin:
        folder = Path(spec.origin).parent
    else:
        raise BuildError(
            "the npu backend needs torch_npu: install it, or set BACKPORT_TORCH_NPU to the "
            "torch_npu folder of an unpacked wheel"
        )
    if not (folder / "lib" / "libtorch_npu.so").is_file():
        raise BuildError(
            f"{folder} has no lib/libtorch_npu.so: set BACKPORT_TORCH_NPU to the torch_npu "
            "folder of an unpacked wheel"
        )
    return folder


def _from_environment(name: str) -> list[str]:
    return shlex.split(os.environ.get(name, ""))


def _host_compiler() -> tuple[str, ...]:
    name, *arguments = _from_environment("CXX") or ["c++"]
    if not (path := find_program(name)):
        raise BuildError(f"the C++ compiler '{name}' was not found: install g++, or set CXX")
    return (path, *arguments)


def _host_flags(*flags: str) -> tuple[str, ...]:
    shared = ("-std=c++20", "-fPIC", "-fvisibility=hidden", "-Wall", "-Ikernels")
    return (*shared, "-isystem", str(TORCH / "include"), *flags, *_from_environment("CXXFLAGS"))


def _host_libraries(folder: Path, *names: str) -> tuple[str, ...]:
    return (f"-L{folder}", f"-Wl,-rpath,{folder}", *(f"-l{name}" for name in names))


def _cpu() -> Toolchain:
    has_avx2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    flags = _host_flags(
        STABLE_ABI,
        "-O2",
        "-ftree-vectorize",
        "-fopenmp-simd",
        "-fno-math-errno",
        "-fno-trapping-math",
        # A fused multiply-add would move a box or a sample across a threshold on one device only.
        "-ffp-contract=off",
        *(["-mavx2"] if has_avx2 else []),
    )
    link = (*_host_libraries(TORCH / "lib", "torch_cpu"), *_from_environment("LDFLAGS"))
    return Toolchain("cpu", ".cpp", _host_compiler(), flags, link)


def _cuda_architectures() -> list[str]:
    """Those in TORCH_CUDA_ARCH_LIST, else this machine's, else one that shows the code compiles."""
    if listed := os.environ.get("TORCH_CUDA_ARCH_LIST"):
        if not (found := re.findall(r"(\d+)\.(\d)", listed)):
            raise BuildError(f"TORCH_CUDA_ARCH_LIST is '{listed}': give numbers, as in '8.0;9.0'")
    else:
        found = [torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())]
    return sorted({f"{major}{minor}" for major, minor in found}) or ["80"]


def _cuda() -> Toolchain:
    home = os.environ.get("CUDA_HOME")
    nvcc = shutil.which(f"{home}/bin/nvcc") if home else find_program("nvcc", "/usr/local/cuda/bin")
    if not nvcc:
        where = f"in CUDA_HOME ({home})" if home else "on PATH"
        raise BuildError(f"nvcc was not found {where}: install the CUDA toolkit, or set CUDA_HOME")
    targets = [
        f"-gencode=arch=compute_{a},code=[sm_{a},compute_{a}]" for a in _cuda_architectures()
    ]
    flags = (
        *("-std=c++20", "-O1", "--extended-lambda", "--expt-relaxed-constexpr", "--fmad=false"),
        *("-Xcompiler=-fPIC,-fvisibility=hidden", "-Ikernels", "-isystem", str(TORCH / "include")),
        *(STABLE_ABI, "-DUSE_CUDA", *targets, *_from_environment("NVCCFLAGS")),
    )
    # Against a CPU-only torch the library still links, with the stream lookup left undefined.
    names = [name for name in ("torch_cpu", "torch_cuda") if (TORCH / f"lib/lib{name}.so").exists()]
    link = (f"-L{TORCH / 'lib'}", *(f"-l{name}" for name in names), *targets)
    return Toolchain("cuda", ".cu", (nvcc,), flags, link)


def _npu() -> Toolchain:
    torch_npu = find_torch_npu()
    flags = _host_flags(
        "-O0",  # Adapters only pass tensors on, and optimising ATen's headers is slow.
        "-DBACKPORT_OPS_NPU",
        *("-isystem", str(torch_npu / "include")),
        *("-isystem", str(torch_npu / "include/third_party/acl/inc")),
    )
    link = (
        *_host_libraries(TORCH / "lib", "torch_cpu", "c10"),
        *_host_libraries(torch_npu / "lib", "torch_npu"),
        *_from_environment("LDFLAGS"),
    )
    return Toolchain("npu", ".cpp", _host_compiler(), flags, link)

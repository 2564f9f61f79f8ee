"""Compiles CUDA and NPU sources where their device is absent, and checks what they link to."""

import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from backport import cache, process
from backport.build.builder import Builder, check_out
from backport.build.diagnostics import compiler_errors, first_error
from backport.build.disk import require_space
from backport.build.interpreter import Interpreter
from backport.build.symbols import Linker
from backport.git import Tree
from backport.git.worktree import Worktree
from backport.locks import file_name
from backport.model import CommitId
from backport.source import cpp
from backport.source.file_types import suffixes
from backport.source.graph import included_files
from backport.source.search import files_with

_SECONDS_PER_FILE = 1800
_BUILD_FILES = (".py", "CMakeLists.txt", "Makefile", ".toml", "meson.build", *suffixes("build"))
# What torch's own extension builder passes to nvcc.
_NVCC_FLAGS = (
    "--expt-relaxed-constexpr",
    "--extended-lambda",
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-DUSE_CUDA",
    "-Xcompiler=-fPIC",
)


def _cuda_command(python: Interpreter) -> list[str] | None:
    if not python.nvcc:
        return None
    command = [python.nvcc, *_NVCC_FLAGS]
    torch = Path(str(python.torch_dir))
    if not (torch / "include/c10/cuda/impl/cuda_cmake_macros.h").exists():
        command.append("-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE")
    # pip's CUDA packages hold the headers of cuBLAS and similar libraries.
    wheels = sorted(torch.parent.glob("nvidia/*/include"))
    return command + [f"-Xcompiler=-idirafter,{folder}" for folder in wheels]


def _npu_command(python: Interpreter) -> list[str] | None:
    if not python.torch_npu:
        return None
    include = Path(python.torch_npu, "include")
    folders = [include, *sorted(include.glob("third_party/*/inc"))]
    return ["c++", "-fPIC", "-D__FILENAME__=__FILE__", *(f"-isystem{each}" for each in folders)]


@dataclass(frozen=True)
class Toolchain:
    """How one device's sources are compiled on a machine without it."""

    name: str
    command: Callable[[Interpreter], list[str] | None]
    """Gives None if the toolchain is not installed."""
    macro_words: str
    """A pattern for the last word of macros that turn on the device's code, as in WITH_CUDA."""
    libraries: Callable[[Interpreter], list[Path]] = lambda _: []


TOOLCHAINS = {
    "cuda": Toolchain("nvcc", _cuda_command, "CUDA"),
    "npu": Toolchain(
        "torch_npu",
        _npu_command,
        "NPU|ASCEND",
        lambda python: [Path(f"{python.torch_npu}/lib/libtorch_npu.so")],
    ),
}


@dataclass(frozen=True)
class CompileError:
    """Two errors are equal when only their line numbers differ."""

    without_line: str
    text: str = field(compare=False)


class DeviceCompiler:
    def __init__(self, builder: Builder, device: str) -> None:
        self._builder, self._device = builder, device
        self._python = python = builder.interpreter
        self._toolchain = TOOLCHAINS[device]
        self._compiler = self._toolchain.command(python) or []
        needs = {
            "torch": python.torch_dir,
            "a C++ compiler": python.program("c++"),
            "nm": python.program("nm"),
            self._toolchain.name: self._compiler,
        }
        self.missing_tool = next((name for name, found in needs.items() if not found), None)

    def errors(self, commit: CommitId, paths: list[str]) -> dict[str, list[CompileError]]:
        """Return each file's compile errors, or else its undefined symbols."""
        builder = self._builder
        tree = builder.repo.tree(commit)
        name = file_name("compile-only", builder.repo.git_dir)
        title = f"Compiling for {self._device} without the device"
        with (
            cache.entry("builds", name, "the compile check", builder.progress) as slot,
            builder.progress.step(title) as update,
            ThreadPoolExecutor(os.cpu_count()) as pool,
        ):
            worktree = Worktree(builder.repo, slot / "tree")
            check_out(worktree, commit)
            linker = Linker(tree, self._python, self._toolchain.libraries(self._python))
            objects = {path: slot / f"{number}.o" for number, path in enumerate(paths)}
            jobs = {}
            for path, target in objects.items():
                command = [*self._command(tree, path), "-o", str(target)]
                log = target.with_suffix(".log")
                jobs[path] = pool.submit(self._compile, command, worktree.path, log)
            results = {}
            try:
                for path, job in jobs.items():
                    update(path)
                    errors, output = job.result()
                    with (builder.logs / f"compile-{self._device}.log").open("a") as file:
                        file.write(f"# {path} at {commit}\n{output}")
                    results[path] = errors or [
                        CompileError(symbol, f"{path}: undefined symbol {symbol}")
                        for symbol in linker.undefined(objects[path])
                    ]
                    objects[path].unlink(missing_ok=True)
            finally:
                pool.shutdown(cancel_futures=True)
        return results

    def _compile(self, command: list[str], cwd: Path, log: Path) -> tuple[list[CompileError], str]:
        log.unlink(missing_ok=True)
        env = self._python.env | {"LC_ALL": "C", "CCACHE_NODIRECT": "1"}
        ended = process.run(command, cwd=cwd, env=env, log=log, timeout=_SECONDS_PER_FILE)
        output = log.read_text(errors="replace")
        log.unlink()
        require_space(log.parent, "" if ended.ok else output)
        lines = [] if ended.ok else compiler_errors(output) or [f"{ended}: {first_error(output)}"]
        return [CompileError(re.sub(r":\d+|\(\d+\)", "", line), line) for line in lines], output

    def _command(self, tree: Tree, path: str) -> list[str]:
        python = self._python
        torch = f"{python.torch_dir}/include"
        system = [torch, f"{torch}/torch/csrc/api/include", python.include_dir]
        release = tuple(map(int, re.findall(r"\d+", python.torch or "")[:2]))
        flags = [
            f"-std=c++{20 if release >= (2, 12) else 17}",
            f"-D_GLIBCXX_USE_CXX11_ABI={int(python.cxx11_abi)}",
            "-DTORCH_API_INCLUDE_EXTENSION_H",
            "-DTORCH_EXTENSION_NAME=extension",
            *(f"-D{macro}" for macro in _device_macros(tree, path, self._toolchain.macro_words)),
            *(f"-I{folder}" for folder in _include_folders(tree, path)),
        ]
        flags += [word for folder in system for word in ("-isystem", folder)]
        configured = self._builder.config.device_flags.get(self._device, [])
        launcher = ["ccache"] if python.program("ccache") else []
        return [*launcher, *self._compiler, *flags, *configured, "-c", f"./{path}"]


def _device_macros(tree: Tree, path: str, words: str) -> list[str]:
    """List macros such as WITH_CUDA, which the code tests and only the project's build defines."""
    files = [f for name in (path, *included_files(tree, path)) if (f := cpp.load(tree, name))]
    conditions = " ".join(test.text for file in files for test in file.conditions.values())
    tested = set(re.findall(rf"\b[A-Z][A-Z0-9_]*_(?:{words})\b", conditions))
    undefined = sorted(tested.difference(*(file.macros for file in files)))
    return [name for name in undefined if files_with(tree, [name], _BUILD_FILES, whole_words=False)]


def _include_folders(tree: Tree, path: str) -> list[str]:
    """List the folders of the headers that a file includes, nearest first, then their parents."""
    headers = sorted(included_files(tree, path), key=lambda h: -len(os.path.commonpath([h, path])))
    parents = [PurePosixPath(header).parents for header in (*headers, path)]
    above = (folder for chain in parents for folder in chain)
    return list(dict.fromkeys(map(str, (*(chain[0] for chain in parents), *above))))

"""Compiles CUDA and NPU sources where their device is absent, and checks what they link to."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from backport import cache, process
from backport.build.builder import Builder, check_out
from backport.build.diagnostics import compiler_errors, first_error
from backport.build.disk import require_space
from backport.build.symbols import Linker
from backport.code.graph import included_files
from backport.git import Tree
from backport.git.worktree import Worktree
from backport.locks import file_name

DEVICES = frozenset({"cuda", "npu"})
_SECONDS_PER_FILE = 1800
_BUILD_FILES = ("*.py", "*CMakeLists.txt", "*.cmake", "*Makefile", "*.toml", "*meson.build")
_DEVICE_WORDS = {"cuda": "CUDA", "npu": "NPU|ASCEND"}
# What torch's own extension builder passes to nvcc.
_NVCC_FLAGS = (
    "--expt-relaxed-constexpr",
    "--extended-lambda",
    *(
        f"-D__CUDA_NO_{what}__"
        for what in ("HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS")
    ),
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-DUSE_CUDA",
    "-Xcompiler=-fPIC",
)


@dataclass(frozen=True)
class Error:
    """Two errors are equal when they say the same, on whichever line."""

    gist: str
    text: str = field(compare=False)


class DeviceCompiler:
    def __init__(self, builder: Builder, device: str) -> None:
        self._builder, self._device = builder, device
        self._python = python = builder.interpreter
        needs = {
            "torch": python.torch_dir,
            "a C++ compiler": python.program("c++"),
            "nm": python.program("nm"),
            **({"nvcc": python.nvcc} if device == "cuda" else {"torch_npu": python.torch_npu}),
        }
        missing = [name for name, found in needs.items() if not found]
        self.lacks = f"not compiled either, for lack of {missing[0]}" if missing else None

    def errors(self, commit: str, paths: list[str]) -> dict[str, list[Error]]:
        """For each file, its compile errors, or else the symbols that nothing would define."""
        builder = self._builder
        tree = builder.repo.tree(commit)
        name = file_name("compile-only", builder.repo.git_dir)
        title = f"Compiling for {self._device}, which is not here"
        with (
            cache.entry("builds", name, "the compile check", builder.progress) as slot,
            builder.progress.step(title) as update,
            ThreadPoolExecutor(os.cpu_count()) as pool,
        ):
            worktree = Worktree(builder.repo, slot / "tree")
            check_out(worktree, commit)
            linker = Linker(tree, self._python, with_npu=self._device == "npu")
            objects = {path: slot / f"{number}.o" for number, path in enumerate(paths)}
            jobs = {
                path: pool.submit(self._compile, self._command(tree, path), worktree, objects[path])
                for path in paths
            }
            results = {}
            try:
                for path, job in jobs.items():
                    update(path)
                    errors, output = job.result()
                    with (builder.logs / f"compile-{self._device}.log").open("a") as log:
                        log.write(f"# {path} at {commit}\n{output}")
                    results[path] = errors or [
                        Error(symbol, f"{path}: undefined symbol {symbol}")
                        for symbol in linker.undefined(objects[path])
                    ]
                    objects[path].unlink(missing_ok=True)
            finally:
                pool.shutdown(cancel_futures=True)
        return results

    def _compile(
        self, command: list[str], worktree: Worktree, target: Path
    ) -> tuple[list[Error], str]:
        log = target.with_suffix(".log")
        log.unlink(missing_ok=True)
        env = self._python.env | {"LC_ALL": "C", "CCACHE_NODIRECT": "1"}
        command = [*command, "-o", str(target)]
        ended = process.run(command, cwd=worktree.path, env=env, log=log, timeout=_SECONDS_PER_FILE)
        output = log.read_text(errors="replace")
        log.unlink()
        require_space(log.parent, "" if ended.ok else output)
        lines = [] if ended.ok else compiler_errors(output) or [f"{ended}: {first_error(output)}"]
        return [Error(re.sub(r":\d+|\(\d+\)", "", line), line) for line in lines], output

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
            *(f"-D{macro}" for macro in _device_macros(tree, path, self._device)),
            *(f"-I{folder}" for folder in _include_folders(tree, path)),
        ]
        if self._device == "cuda":
            compiler = [str(python.nvcc), *_NVCC_FLAGS]
            if not Path(torch, "c10/cuda/impl/cuda_cmake_macros.h").exists():
                flags.append("-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE")
            # pip's CUDA packages hold the headers of cuBLAS and its kin.
            wheels = Path(str(python.torch_dir)).parent.glob("nvidia/*/include")
            flags += [f"-Xcompiler=-idirafter,{folder}" for folder in sorted(wheels)]
        else:
            compiler = ["c++", "-fPIC", "-D__FILENAME__=__FILE__"]
            include = Path(str(python.torch_npu), "include")
            system += map(str, [include, *sorted(include.glob("third_party/*/inc"))])
        flags += [word for folder in system for word in ("-isystem", folder)]
        configured = self._builder.config.device_flags.get(self._device, [])
        launcher = ["ccache"] if python.program("ccache") else []
        return [*launcher, *compiler, *flags, *configured, "-c", f"./{path}"]


def _device_macros(tree: Tree, path: str, device: str) -> list[str]:
    """Macros such as WITH_CUDA: the code tests them, and only the project's build defines them."""
    files = (path, *included_files(tree, path))
    text = b"\n".join(tree.read(file) or b"" for file in files).decode(errors="replace")
    conditions = " ".join(re.findall(r"(?m)^\s*#\s*(?:el)?if.*", text))
    tested = set(re.findall(rf"\b[A-Z][A-Z0-9_]*_(?:{_DEVICE_WORDS[device]})\b", conditions))
    macros = []
    for macro in sorted(tested - set(re.findall(r"#\s*define\s+(\w+)", text))):
        grep = ("grep", "-q", "-F", "-e", macro, tree.id, "--", *_BUILD_FILES)
        if tree.repo.attempt(*grep).code == 0:
            macros.append(macro)
    return macros


def _include_folders(tree: Tree, path: str) -> list[str]:
    """Where the project's headers lie, nearest first; then the folders above those."""
    headers = sorted(included_files(tree, path), key=lambda h: -len(os.path.commonpath([h, path])))
    parents = [PurePosixPath(header).parents for header in (*headers, path)]
    above = (folder for chain in parents for folder in chain)
    return list(dict.fromkeys(map(str, (*(chain[0] for chain in parents), *above))))

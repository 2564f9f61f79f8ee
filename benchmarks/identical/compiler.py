"""Compiles an op to assembly and PTX with the project's own flags, and keeps the results."""

import gzip
import hashlib
import os
import re
import runpy
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.identical.project import OPS

# Macros such as TORCH_LIBRARY_IMPL would otherwise put paths and line numbers into the code.
_NO_POSITIONS = '#undef __FILE__\n#undef __LINE__\n#define __FILE__ ""\n#define __LINE__ 0\n'
_SEPARATOR = "\0"


class CompileError(Exception):
    pass


@dataclass(frozen=True)
class Unit:
    assembly: str
    ptx: str


def compile_op(package: Path, op: str, device: str, folder: Path) -> list[Unit]:
    """The op's own unit, and every unit of the device that belongs to no op."""
    toolchain = runpy.run_path(str(package / "build/toolchain.py"))["find_toolchain"](device)
    # PTX is what is compared, so there is no need to assemble it.
    flags = [re.sub(r"code=\[sm_\d+,(\w+)\]", r"code=\1", flag) for flag in toolchain.flags]
    others = tuple(name for name in OPS if name != op)
    return [
        _Job(package, source, [*toolchain.compiler, *flags], folder).result()
        for source in sorted((package / "kernels" / device).glob(f"*{toolchain.suffix}"))
        if not source.name.startswith(others)
    ]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _store(path: Path, content: bytes) -> None:
    """A run that is stopped must not leave half an entry."""
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_bytes(content)
    partial.replace(path)


@cache
def _versions(compiler: str) -> list[str]:
    import torch

    said = [subprocess.check_output([each, "--version"], text=True) for each in (compiler, "c++")]
    return [*said, str(torch.__version__), _NO_POSITIONS]


@dataclass
class _Job:
    package: Path
    source: Path
    command: list[str]
    cache: Path

    def result(self) -> Unit:
        setting = (self.command, _versions(self.command[0]))
        # Preprocessing torch's headers takes seconds, so its outcome is kept too.
        shortcut = self.cache / f"{_digest(setting, self._own_files())}.key"
        if not shortcut.exists():
            _store(shortcut, _digest(setting, self._preprocessed()).encode())
        entry = self.cache / f"{shortcut.read_text()}.gz"
        if not entry.exists():
            _store(entry, gzip.compress(self._compiled().encode(), compresslevel=1))
        return Unit(*gzip.decompress(entry.read_bytes()).decode().split(_SEPARATOR))

    def _own_files(self) -> list[tuple[str, str]]:
        """The source, and each file of the project that has the name of one that it includes."""
        found, waiting = {}, [self.source]
        while waiting:
            file = waiting.pop()
            if (path := str(file.relative_to(self.package))) not in found:
                found[path] = file.read_text()
                for name in re.findall(r'([\w.]+\.(?:h|cuh|inc))[">]', found[path]):
                    waiting += self.package.rglob(name)
        return sorted(found.items())

    @property
    def _is_cuda(self) -> bool:
        return self.source.suffix == ".cu"

    def _preprocessed(self) -> list[list[str]]:
        # nvcc reads a file twice: once for the device, and once for the host.
        passes = [["-P"], ["-P", "-U__CUDA_ARCH__"]] if self._is_cuda else [["-P"]]
        texts = [self._run(["-E"], flags) for flags in passes]
        return [[line for line in text.splitlines() if line.strip()] for text in texts]

    def _compiled(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            assembly = Path(folder, "unit.s")
            mode = ["-c", "--keep", "--keep-dir", folder] if self._is_cuda else []
            self._run([*mode, "-o", str(assembly)], ["-S", "-ffunction-sections"])
            ptx = "".join(file.read_text() for file in sorted(Path(folder).glob("*.ptx")))
            return assembly.read_text() + _SEPARATOR + ptx

    def _run(self, flags: Sequence[str], host_flags: Sequence[str]) -> str:
        prefix = "-Xcompiler=" if self._is_cuda else ""
        source = str(self.source.relative_to(self.package))
        with tempfile.NamedTemporaryFile("w", suffix=".h") as header:
            header.write(_NO_POSITIONS)
            header.flush()
            command = [*self.command, "-w", "-include", header.name, *flags]
            command += [*(prefix + flag for flag in host_flags), source]
            done = subprocess.run(command, cwd=self.package, capture_output=True, text=True)
        if done.returncode:
            errors = [line for line in done.stderr.splitlines() if "error" in line]
            raise CompileError(errors[0] if errors else done.stderr)
        return done.stdout

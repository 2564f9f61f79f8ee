"""Builds a shared library in a locked cache, deciding what is stale by content.

Sources are mirrored into the build folder, and a mirror is rewritten only when its bytes differ.
So ninja is not fooled by an edit that keeps an old timestamp, and the compile commands hold no
path of this copy of the library, which lets ccache serve other copies.
"""

import hashlib
import os
import shlex
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

import torch

from .toolchain import BuildError, Toolchain, find_program

CACHE_FORMAT = 1
Progress = Callable[[str], None]


def cache_root() -> Path:
    """BACKPORT_OPS_CACHE, else the user's cache folder."""
    if named := os.environ.get("BACKPORT_OPS_CACHE"):
        return Path(named).absolute()
    from platformdirs import user_cache_path

    return user_cache_path("backport_ops")


def build_library(
    toolchain: Toolchain, sources: Mapping[str, bytes], owner: str, progress: Progress | None = None
) -> Path:
    """The library made of `sources` (by relative path), compiling whatever has changed.

    Each `owner` has a build folder of its own, so two copies do not undo each other's work.
    """
    compiler = Path(toolchain.compiler[0]).stat()
    setting = (owner, toolchain, compiler.st_size, compiler.st_mtime_ns, torch.__version__)
    folder = cache_root() / f"v{CACHE_FORMAT}" / f"{toolchain.backend}-{_digest(setting)}"
    library = folder / f"libbackport_ops_{toolchain.backend}-{_digest(sorted(sources.items()))}.so"
    if library.exists():
        return library

    from filelock import FileLock

    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if not library.exists():
                _mirror(sources, folder / "kernels")
                (folder / "build.ninja").write_text(_ninja_file(toolchain, sources), "utf-8")
                _run_ninja(toolchain.backend, folder, progress)
                for outdated in folder.glob("libbackport_ops_*.so"):
                    outdated.unlink()
                # Only a finished library gets the name that is trusted without the lock.
                (folder / "linked.so").replace(library)
    except OSError as error:
        raise BuildError(
            f"cannot build in {folder}: {error}. Set BACKPORT_OPS_CACHE to a writable folder."
        ) from error
    return library


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _mirror(sources: Mapping[str, bytes], root: Path) -> None:
    for path in list(root.rglob("*")):
        if path.is_file() and path.relative_to(root).as_posix() not in sources:
            path.unlink()
    for name, content in sources.items():
        path = root / name
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def _ninja_file(toolchain: Toolchain, sources: Mapping[str, bytes]) -> str:
    def command(*words: str) -> str:
        return shlex.join(words).replace("$", "$$")

    ccache = find_program("ccache")
    launcher = [ccache] if ccache and Path(toolchain.compiler[0]).name != "ccache" else []
    units = sorted(name.replace(" ", "$ ") for name in sources if name.endswith(toolchain.suffix))
    compile_command = command(*launcher, *toolchain.compiler, *toolchain.flags)
    lines = [
        "rule compile",
        f"  command = {compile_command} -MD -MF $out.d -c $in -o $out",
        "  description = compile $in",
        "  depfile = $out.d",
        "  deps = gcc",
        "rule link",
        f"  command = {command(*toolchain.compiler)} -shared $in -o $out "
        + command(*toolchain.link_flags),
        f"  description = link the {toolchain.backend} kernels",
        *(f"build objects/{unit}.o: compile kernels/{unit}" for unit in units),
        "build linked.so: link " + " ".join(f"objects/{unit}.o" for unit in units),
    ]
    return "\n".join(lines) + "\n"


def _run_ninja(backend: str, folder: Path, progress: Progress | None) -> None:
    if not (ninja := find_program("ninja")):
        raise BuildError("ninja was not found: run `pip install ninja`")
    jobs = os.environ.get("MAX_JOBS") or str(len(os.sched_getaffinity(0)))
    lines = []
    with subprocess.Popen(
        [ninja, "-j", jobs],
        cwd=folder,
        # ccache would key on this folder under -g, and it takes nvcc's -gencode for that too.
        env=os.environ | {"CCACHE_NOHASHDIR": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            if progress:
                progress(line.rstrip("\n"))
    log = folder / "build.log"
    log.write_text("".join(lines), "utf-8")
    if process.returncode != 0:
        cause = next((line for line in lines if "error" in line.lower()), "".join(lines[-3:]))
        raise BuildError(f"the {backend} kernels did not build:\n{cause.strip()}\nFull log: {log}")

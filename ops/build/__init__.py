"""Builds and loads the kernels, one shared library per backend."""

import functools
from importlib.resources import files
from pathlib import Path

import torch

from .cache import Progress, build_library
from .toolchain import BuildError, find_toolchain

__all__ = ["BuildError", "build", "kernel_sources", "load"]

KERNELS = files(f"{__name__.rpartition('.')[0]}.kernels")


def kernel_sources(backend: str) -> dict[str, bytes]:
    """The files that `backend` is built from, by their path under `kernels/`."""
    return {
        f"{folder}/{file.name}": file.read_bytes()
        for folder in ("common", backend)
        if (KERNELS / folder).is_dir()
        for file in (KERNELS / folder).iterdir()
        if file.name.endswith((".h", ".cuh", ".cpp", ".cu")) and not file.name.startswith(".")
    }


def build(backend: str, progress: Progress | None = None) -> Path:
    """The path of the up-to-date library for `backend`. Building needs no device."""
    toolchain = find_toolchain(backend)
    sources = kernel_sources(backend)
    if not any(name.endswith(toolchain.suffix) for name in sources):
        raise BuildError(f"{KERNELS / backend} holds no kernel sources: reinstall the package")
    return build_library(toolchain, sources, str(KERNELS), progress)


@functools.cache
def load(backend: str) -> Path:
    """Builds `backend` if need be, and registers its kernels with torch."""
    library = build(backend)
    try:
        torch.ops.load_library(str(library))  # type: ignore[no-untyped-call]
    except OSError as error:
        raise BuildError(
            f"the {backend} kernels were built, but cannot be loaded beside torch "
            f"{torch.__version__}: {error.__cause__ or error}"
        ) from error
    return library

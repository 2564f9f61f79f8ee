"""What a path alone says about its file."""

import posixpath
import re
from functools import cached_property, lru_cache
from typing import Literal

from msgspec import Struct

from backport.layout.names import DEVICE_OF_WORD, devices_in, op_name

Sort = Literal["source", "header", "python", "test", "docs", "build", "other"]

_DEVICE_OF_SUFFIX = {
    ".cu": "cuda",
    ".cuh": "cuda",
    ".hip": "cuda",
    ".mlu": "mlu",
    ".mu": "musa",
    ".muh": "musa",
    ".metal": "mps",
    ".sycl": "xpu",
    ".cce": "npu",
    ".asc": "npu",
}
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".muh", ".inc", ".inl", ".ipp", ".tpp")
NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".mm", *_DEVICE_OF_SUFFIX, *HEADER_SUFFIXES)
_TEMPLATE = re.compile(r"\.(in|j2|jinja2?|src|tpl)$")
_DOCS_SUFFIXES = (".md", ".rst", ".adoc", ".ipynb", ".png", ".jpg", ".gif", ".svg")
_BUILD_NAMES = {"setup.py", "setup.cfg", "pyproject.toml", "CMakeLists.txt", "MANIFEST.in"}
_BUILD_NAMES |= {"Makefile", "meson.build", "BUILD", "BUILD.bazel", "build.py", "build.sh"}
_TEST_FOLDERS = {"test", "tests"}
_KERNEL_FOLDERS = {"csrc", "kernels", "kernel", "ops"}
# The folders of one Ascend C operator, whose name is that of the folder above them.
_ASCEND_FOLDERS = {"op_kernel", "op_kernel_aicpu", "op_host", "op_api", "op_graph"}
_FOREIGN_FOLDERS = {"third_party", "thirdparty", "3rdparty", "vendor", "vendored", "external"}
_ASIDE_FOLDERS = {"examples", "benchmarks", "benchmark", "android", "ios", ".github"}


class PathFacts(Struct, frozen=True, dict=True):
    sort: Sort
    device: str | None = None
    path: str = ""
    among_kernels: bool = False
    """It lies where kernels do."""
    among_ops: bool = False
    """It lies in a folder such as `ops`."""
    foreign: bool = False
    """Someone else's code, which kernels may include but which holds no op of the project."""

    @cached_property
    def name(self) -> str | None:
        """The op that its name or folder suggests."""
        *folders, file = self.path.split("/")
        name = op_name(file.partition(".")[0])
        if not self.is_native:
            return name
        return _op_folder(folders) or name or _folder_name(folders, self.sort)

    @property
    def is_native(self) -> bool:
        return self.sort in ("source", "header")


@lru_cache(maxsize=65536)
def facts_of(path: str) -> PathFacts:
    *folders, file = path.split("/")
    suffix = posixpath.splitext(_TEMPLATE.sub("", file))[1]
    stem = file.partition(".")[0]
    sort = _sort(folders, file, suffix)
    among_ops = any(folder == "ops" or folder.endswith("_ops") for folder in folders)
    among_kernels = among_ops or not _KERNEL_FOLDERS.isdisjoint(folders)
    if sort == "docs" or (sort == "other" and not among_kernels):
        return PathFacts(sort)
    device = _DEVICE_OF_SUFFIX.get(suffix) or _device(folders, stem)
    return PathFacts(
        sort,
        device,
        path,
        among_kernels=among_kernels,
        among_ops=among_ops,
        foreign=not _FOREIGN_FOLDERS.isdisjoint(folders),
    )


def _sort(folders: list[str], file: str, suffix: str) -> Sort:
    if suffix in _DOCS_SUFFIXES or not {"doc", "docs"}.isdisjoint(folders[:1]):
        return "docs"
    if not _TEST_FOLDERS.isdisjoint(folders) or file == "conftest.py":
        return "test"
    if suffix == ".py" and (file.startswith("test_") or file.endswith("_test.py")):
        return "test"
    if not _ASIDE_FOLDERS.isdisjoint(folders[:1]):
        return "other"
    if file in _BUILD_NAMES or suffix == ".cmake" or (suffix == ".py" and "build" in folders):
        return "build"
    if suffix in NATIVE_SUFFIXES:
        return "header" if suffix in HEADER_SUFFIXES else "source"
    return "python" if suffix == ".py" else "other"


def _device(folders: list[str], stem: str) -> str | None:
    # Only a whole folder name counts: a package called `fast_cuda` is not all CUDA code.
    for folder in reversed(folders):
        if folder in _ASCEND_FOLDERS:
            return "npu"
        if device := DEVICE_OF_WORD.get(folder.strip("_").lower()):
            return device
    named = devices_in(stem)
    return min(named - {"cpu"}, default="cpu") if named else None


def _op_folder(folders: list[str]) -> str | None:
    for index, folder in enumerate(folders[1:]):
        if folder in _ASCEND_FOLDERS:
            return op_name(folders[index])
    return None


def _folder_name(folders: list[str], sort: Sort) -> str | None:
    """For `csrc/nms/cuda/kernel.cu`: the name of a folder below the kernels' own."""
    starts = [index for index, folder in enumerate(folders) if folder in _KERNEL_FOLDERS]
    below = folders[starts[0] + 1 :] if starts and sort == "source" else []
    return next(filter(None, map(op_name, reversed(below))), None)

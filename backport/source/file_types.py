"""What a file's name says about its language, and whether a compiler reads it."""

from typing import Literal

from msgspec import Struct

FileKind = Literal["unit", "header", "python", "library", "docs", "build", "data"]
"""A unit is compiled on its own. A header is only included."""
Language = Literal["python", "cpp", "cpp-like", "yaml", "toml"]
"""`cpp-like` files include and use C++ headers, but the C++ grammar cannot parse them."""


class FileType(Struct, frozen=True):
    kind: FileKind
    language: Language | None = None
    device: str | None = None


_SUFFIXES = {
    FileType("unit", "cpp"): ".c .cc .cpp .cxx",
    FileType("unit", "cpp", "cuda"): ".cu",
    FileType("unit", "cpp", "rocm"): ".hip",
    FileType("unit", "cpp-like"): ".mm",
    FileType("unit", "cpp-like", "npu"): ".asc .cce",
    FileType("unit", "cpp-like", "mlu"): ".mlu",
    FileType("unit", "cpp-like", "musa"): ".mu",
    FileType("unit", "cpp-like", "mps"): ".metal",
    FileType("unit", "cpp-like", "xpu"): ".sycl",
    FileType("unit"): ".pyx .rs .f .f90",
    FileType("header", "cpp"): ".h .hh .hpp .hxx",
    FileType("header", "cpp", "cuda"): ".cuh",
    FileType("header", "cpp", "musa"): ".muh",
    FileType("header", "cpp-like"): ".inc .inl .ipp .tpp",
    FileType("python", "python"): ".py .pyi",
    FileType("library"): ".so .pyd .dylib",
    FileType("docs"): ".md .markdown .mdx .rst .adoc .ipynb .png .jpg .jpeg .gif .svg",
    FileType("build"): ".cmake .bzl .mk",
    FileType("data", "yaml"): ".yaml .yml",
    FileType("data", "toml"): ".toml",
}
_TYPES = {suffix: type_ for type_, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_UNKNOWN = FileType("data")


def file_type(path: str) -> FileType:
    return _TYPES.get(path[path.rfind(".") :], _UNKNOWN)


def suffixes(*wanted: FileKind | Language) -> tuple[str, ...]:
    """List the suffixes of these kinds and languages."""
    return tuple(
        s for s, type_ in _TYPES.items() if type_.kind in wanted or type_.language in wanted
    )


PYTHON_SUFFIXES = suffixes("python")
HEADER_SUFFIXES = suffixes("header")
CPP_SUFFIXES = suffixes("cpp")
CPP_LIKE_SUFFIXES = suffixes("cpp", "cpp-like")
CODE_SUFFIXES = PYTHON_SUFFIXES + CPP_LIKE_SUFFIXES


def is_unit(path: str) -> bool:
    return file_type(path).kind == "unit"


def is_native(path: str) -> bool:
    return file_type(path).kind in ("unit", "header")


def is_library(path: str) -> bool:
    return file_type(path).kind == "library"

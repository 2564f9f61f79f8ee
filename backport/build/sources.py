"""Which files a compiler reads, by their names."""

from pathlib import PurePosixPath

_UNITS = {".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".mm", ".mlu", ".mu", ".pyx", ".rs"}
_HEADERS = {".h", ".hh", ".hpp", ".hxx", ".cuh", ".muh", ".inc", ".inl", ".ipp", ".tpp"}
_LIBRARIES = {".so", ".pyd", ".dylib"}


def is_unit(path: str) -> bool:
    return PurePosixPath(path).suffix in _UNITS


def is_native(path: str) -> bool:
    return is_unit(path) or PurePosixPath(path).suffix in _HEADERS


def is_library(path: str) -> bool:
    return PurePosixPath(path).suffix in _LIBRARIES

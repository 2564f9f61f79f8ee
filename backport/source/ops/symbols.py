"""The few things that the layout reads from a file's text. No parser: it reads many files."""

import re

from backport.source.cpp import CppFile
from backport.source.devices import DEVICES

_DEFINITION = re.compile(r"^(?:[\w:<>,*& ]*[ *&])?(\w+)\s*\([^;{}]*\)\s*(?:const\s*)?\{", re.M)
_EXTENSION_ENDINGS = (r"\b_C", "ext", "ext_module", "extension", "_cuda", "_cpp", "_backend")
# It starts with the dot and looks back, since `re` finds a plain character far more quickly.
_AFTER_EXTENSION = "|".join(rf"(?<={ending}\.)" for ending in _EXTENSION_ENDINGS)
_EXTENSION_CALL = re.compile(rf"\.(?:(?<=\bops\.)(?!aten\b)\w+\.|{_AFTER_EXTENSION})(\w+)")
_PYTHON_COMMENT = re.compile(r'""".*?"""|# [^\n]*', re.S)
_PYTHON_DEFINITION = re.compile(r"^(?:def|class) +(\w+)", re.M)
_COMPUTES = re.compile(rb"data_ptr|accessor\s*<|AT_DISPATCH_|LIBRARY_IMPL\(\s*\w+\s*,\s*CPU\b")
_HAS_OP = re.compile(
    r"__global__|__aicore__|__mlu_|\bkernel void\b|\[\[kernel\]\]|parallel_for|AT_DISPATCH_"
    r"|TORCH_LIBRARY|REGISTER_\w*(?:IMPL|DISPATCH|KERNEL)|\.(?:def|impl)\(|<<<"
    r"|^(?:[\w:<>,*& ]*[ *&])?\w+\s*\([^;{}]*\bTensor\b[^;{}]*\)\s*\{",
    re.M,
)
IDENTIFIER = re.compile(r"[A-Za-z_]\w*")


def defined_functions(text: str) -> set[str]:
    """The functions that a C++ file defines without indentation."""
    return {name for name in _DEFINITION.findall(text) if not name.isupper()}


def has_op(text: str) -> bool:
    """Whether C-like code has a kernel, registers one, or defines a function of tensors."""
    return _HAS_OP.search(text) is not None


def extension_calls(text: str) -> set[str]:
    """The compiled functions that Python code calls, as in `torch.ops.lib.nms` or `_C.nms`."""
    return set(_EXTENSION_CALL.findall(_PYTHON_COMMENT.sub("", text)))


def python_definitions(text: str) -> set[str]:
    return set(_PYTHON_DEFINITION.findall(text))


def device_by_content(source: CppFile) -> str | None:
    """Return the device of a C++ file whose path names none. None if it only passes calls on."""
    for include in source.includes:
        for device in DEVICES.values():
            is_own = device.headers and re.search(device.headers, include.name)
            if is_own and not source.branches_at(include.line):
                return device.name
    return "cpu" if _COMPUTES.search(source.content) else None

"""The few things that the layout reads from a file's text. No parser: it reads many files."""

import re

_COMMENT_OR_STRING = re.compile(
    r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'', re.S
)
_DEFINITION = re.compile(r"^(?:[\w:<>,*& ]*[ *&])?(\w+)\s*\([^;{}]*\)\s*(?:const\s*)?\{", re.M)
_REGISTRATION = re.compile(
    r'\.(?:def|impl)\(\s*(?:\w+\(\s*)?"(?:\w+::)?(\w+)[^"]*"\s*\)?'
    r"(?:\s*,\s*(?:torch::k\w+\s*,\s*)?(?:\w+\(\s*)?&?(?:\w+::)*(\w+))?"
)
_EXTENSION_CALL = re.compile(
    r"\b(?:ops\.(?!aten\b)\w+|_C|\w*(?:ext|ext_module|extension|_cuda|_cpp|_backend))\.(\w+)\b"
)
_PYTHON_PROSE = re.compile(r'""".*?"""|# [^\n]*', re.S)
_PYTHON_DEFINITION = re.compile(r"^(?:def|class) +(\w+)", re.M)
_COMPUTES = re.compile(r"data_ptr|accessor\s*<|AT_DISPATCH_|LIBRARY_IMPL\(\s*\w+\s*,\s*CPU\b")
_INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)')
_DEVICE_HEADERS = {
    "npu": re.compile(r"torch_npu/|kernel_operator\.h|acl/|aclnn"),
    "cuda": re.compile(r"(?:ATen|c10)/cuda/|^cuda\w*\.h|^cu(?:blas|dnn|sparse)"),
}
IDENTIFIER = re.compile(r"[A-Za-z_]\w*")


def strip_comments(text: str) -> str:
    return _COMMENT_OR_STRING.sub(lambda found: " " if found[0][0] == "/" else found[0], text)


def without_comments(text: str) -> str:
    """C++ with its comments blanked, and with nothing in a string that looks like structure."""

    def blank(found: re.Match[str]) -> str:
        if found[0][0] == "/":
            return "\n" * found[0].count("\n") or " "
        return re.sub(r"[{}();]", " ", found[0])

    return _COMMENT_OR_STRING.sub(blank, text)


def native_definitions(text: str) -> set[str]:
    """The functions that a C++ file defines at the margin."""
    return {name for name in _DEFINITION.findall(text) if not name.isupper()}


def registrations(text: str) -> dict[str, str]:
    """The names that `m.def` and `m.impl` give to Python, each with its C++ function or ""."""
    found: dict[str, str] = {}
    for name, function in _REGISTRATION.findall(text):
        found[name] = found.get(name) or function
    return found


def extension_calls(text: str) -> set[str]:
    """The compiled functions that Python code calls, as in `torch.ops.lib.nms` or `_C.nms`."""
    return set(_EXTENSION_CALL.findall(_PYTHON_PROSE.sub("", text)))


def python_definitions(text: str) -> set[str]:
    return set(_PYTHON_DEFINITION.findall(text))


def included_name(line: str) -> str | None:
    found = _INCLUDE.match(line)
    return found[1] if found else None


def device_by_content(text: str) -> str | None:
    """The device of a C++ file whose path names none. None if it only passes calls on."""
    depth = 0
    for line in re.findall(r"^[ \t]*#.*", text, re.M):
        directive = line.lstrip("# \t")
        depth += directive.startswith("if") - directive.startswith("endif")
        if not depth and (header := included_name(line)):
            for device, pattern in _DEVICE_HEADERS.items():
                if pattern.search(header):
                    return device
    return "cpu" if _COMPUTES.search(text) else None

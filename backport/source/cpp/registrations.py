"""The pybind, TORCH_LIBRARY and REGISTER_* entries of a C++ file."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from backport.memory import remembered
from backport.source.cpp.text import CppFile

_LIBRARY = re.compile(rb"\b(?:STABLE_)?TORCH_LIBRARY(\w*)\s*\(")
_METHOD = re.compile(rb"(?<![\w.>])(\w+)\s*\.\s*(def|impl)\s*\(")
_CALLS_METHOD = re.compile(rb"\.\s*(?:def|impl)\s*\(")
"""It is far quicker to find, since it starts with a plain character."""
_MACRO = re.compile(rb"(?m)^[ \t]*((?:[A-Z\d]+_)*REGISTER(?:_[A-Z\d]+)*)\s*\(")
_PUNCTUATION = re.compile(rb"[(){}\[\],]")
_OP_NAME = re.compile(r'^(?:TORCH_SELECTIVE_\w+\()?"(?:(\w+)::)?([\w.]+)')
_FUNCTION = re.compile(r"(?:\w+\()?&?(?:\w+::)*(?!k[A-Z])(\w+)(?!\w|::)")
_DISPATCH_KEY = re.compile(r"(?:torch::dispatch\()?(?:\w+::)*(?:k|DispatchKey::)([A-Z]\w+)")


class Registration(Struct, frozen=True):
    kind: Literal["pybind", "schema", "kernel", "library", "macro"]
    name: str
    """What is registered: the Python name, `op.overload`, or a macro's first argument."""
    owner: str
    """The op namespace, the macro, or for pybind the module variable."""
    detail: tuple[str, ...]
    """What else must be equal for two entries to be the same: a dispatch key, arguments."""
    line: int
    block: int = 0
    """For pybind and macros, the offset of the braces around it."""
    keywords: tuple[str, ...] = ()
    """For pybind, its `py::arg` entries."""
    function: str = ""
    """The name of the C++ function that is bound, if one is."""


@remembered(256)
def registrations(source: CppFile) -> list[Registration]:
    if not any(word in source.content for word in (b"def", b"impl", b"TORCH_LIBRARY", b"REGISTER")):
        return []
    return sorted(_read(source), key=lambda entry: entry.line)


def _read(source: CppFile) -> Iterator[Registration]:
    text = source.statements
    libraries = {}
    for match in _LIBRARY.finditer(text) if b"TORCH_LIBRARY" in text else ():
        arguments, end = _arguments(source, match.end())
        key = arguments[1] if b"IMPL" in match[1] and len(arguments) > 2 else ""
        libraries[text.find(b"{", end)] = (arguments[0], key)
        if match[1] in (b"", b"_EXPAND"):
            yield Registration("library", arguments[0], "", (), source.line_of(match.start()))
    methods = _METHOD.finditer(text) if _CALLS_METHOD.search(text) else ()
    for match in [*methods, *(_MACRO.finditer(text) if b"REGISTER" in text else ())]:
        arguments, _ = _arguments(source, match.end())
        line, block = source.line_of(match.start(1)), source.brace_around(match.start(1)) or 0
        owner = match[1].decode()
        if match.re is _MACRO:
            yield Registration("macro", arguments[0], owner, arguments[1:], line, block)
        elif named := _OP_NAME.match(arguments[0]):
            name, rest = named[2], arguments[1:]
            function = next((f[1] for f in map(_FUNCTION.match, rest[:2]) if f), "")
            if block in libraries:
                namespace, key = libraries[block]
                owner = named[1] or namespace
                if match[2] == b"def":
                    yield Registration("schema", name, owner, (), line, function=function)
                else:
                    given = _DISPATCH_KEY.match(rest[0]) if rest else None
                    detail = (key or (given[1] if given else "".join(rest[:-1])),)
                    yield Registration("kernel", name, owner, detail, line, function=function)
            elif match[2] == b"def":
                # pybind overloads a name that is bound to several functions.
                target = tuple(argument.lstrip("&") for argument in rest[:1])
                keywords = tuple(argument for argument in rest[1:] if "arg(" in argument)
                yield Registration("pybind", name, owner, target, line, block, keywords, function)
            else:  # In a function that a library's block calls.
                yield Registration("kernel", name, owner, rest, line, block, function=function)


def _arguments(source: CppFile, start: int) -> tuple[tuple[str, ...], int]:
    """The arguments after an opening parenthesis, without whitespace, and where they end."""
    pieces = []
    text, position = source.statements, start
    while match := _PUNCTUATION.search(text, position):
        if match[0] in b"({[":
            position = _closing_brackets(source).get(match.start(), len(text))
            continue
        piece = source.code[start : match.start()].decode(errors="replace")
        pieces.append("".join(piece.split()))
        start = position = match.end()
        if match[0] != b",":
            break
    return tuple(pieces) or ("",), start


@remembered(1)
def _closing_brackets(source: CppFile) -> dict[int, int]:
    """For each bracket that is closed, the offset after the one that closes it."""
    found, opened = {}, []
    for match in _PUNCTUATION.finditer(source.statements):
        if match[0] in b"({[":
            opened.append(match.start())
        elif opened and match[0] != b",":
            found[opened.pop()] = match.end()
    return found

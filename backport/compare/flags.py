"""Compares the compiler flags that the project's build files give to some native code."""

import ast
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from msgspec import Struct

from backport.compare.sides import BothSides
from backport.source import python
from backport.source.devices import torch_type
from backport.source.ops.names import ACCELERATOR, devices_in
from backport.source.ops.paths import facts_of

_FLAG = re.compile(
    r"(?<![\w./-])(?:-[DU] ?[A-Za-z_]\w*(?:=[^\s\"',;)]*)?|[-/]O(?:[0-3sx]|fast)\b"
    r"|-{1,2}std[=:][\w+]+|/(?:std|fp|arch):[\w+]+|-f[a-z][\w-]{3,}(?:=[\w.]+)?|-m[a-z][\w.-]{2,}(?:=[\w.+-]+)?"
    r"|-{1,2}(?:use_fast_math|ftz|prec-\w+|fmad|maxrregcount|arch|gencode|cce-[\w-]+)(?:=[\w=,]+)?"
    r"|CMAKE_\w+_STANDARD +\d+|cxx_std_\d+|c(?:pp)?_std=[\w+]+)"
)
_WITHOUT_EFFECT = re.compile(
    r"-f(no-)?(diagnostics|color|pic|visibility|gnu-unique|stack-prot|\w+-prefix)"
)
_STANDARD = re.compile(r"(?:std[=:_]|_STANDARD )\D*(\d\w)")
_MAY_HOLD_FLAG = re.compile(rb"""["'](?:.*[\s=])?[-/]|["'][A-Z_][A-Z\d_]+["'] *,|std|STANDARD""")
_DEFINITIONS = re.compile(r"(?i)compile_definitions\s*\(([^)]*)\)")
# The code of libraries reads these, so the project's own code need not name them.
_READ_BY_LIBRARIES = re.compile(r"_|NDEBUG|(AT|C10|CUB|CUTLASS|THRUST|EIGEN)_|CMAKE_BUILD_TYPE")


class Flag(Struct, frozen=True):
    text: str
    condition: str = ""
    devices: frozenset[str] = frozenset()
    """Those whose code it is for. Empty if it is for all."""

    @property
    def macro(self) -> str | None:
        found = re.match(r"-[DU] ?(\w+)", self.text)
        return found[1] if found else None

    @property
    def setting(self) -> tuple[str, frozenset[str]]:
        """What it sets. Builds often choose among language standards, so those are one setting."""
        return (
            ("standard", frozenset()) if _STANDARD.search(self.text) else (self.text, self.devices)
        )

    def agrees_with(self, other: "Flag") -> bool:
        if ours := _STANDARD.search(self.text):
            theirs = _STANDARD.search(other.text)
            return bool(theirs and theirs[1] == ours[1])
        return self == other

    def __str__(self) -> str:
        devices = sorted(self.devices - {ACCELERATOR})
        notes = [*(f"for {device}" for device in devices), *filter(None, [self.condition])]
        return f"{self.text}  ({', '.join(notes)})" if notes else self.text


class FlagDifference(Struct, frozen=True):
    path: str
    source: list[Flag]
    backport: list[Flag]


def flag_differences(
    sides: BothSides, paths: Collection[str], words: Collection[str], devices: Collection[str]
) -> list[FlagDifference]:
    """Compare the flags for these files, whose code has these words and runs on these devices."""

    def matters(flag: Flag) -> bool:
        named = flag.devices - {ACCELERATOR}
        is_ours = not named or not named.isdisjoint({*devices, *map(torch_type, devices)})
        is_read = not flag.macro or flag.macro in words or _READ_BY_LIBRARIES.match(flag.macro)
        return is_ours and bool(is_read)

    files = [path for path in sides.differing if _may_build(path, paths)]
    source, backport = (
        {path: set(filter(matters, flags_in(path, graph.tree.read(path) or b""))) for path in files}
        for graph in (sides.source, sides.backport)
    )
    # A flag that only moved to another build file is no difference.
    in_source, in_backport = (set().union(*side.values()) for side in (source, backport))
    found = (
        FlagDifference(
            path,
            _lacking(source[path], in_source, in_backport),
            _lacking(backport[path], in_backport, in_source),
        )
        for path in files
    )
    return [each for each in found if each.source or each.backport]


def _lacking(flags: set[Flag], own_side: set[Flag], other_side: set[Flag]) -> list[Flag]:
    """List the flags for which the two sides have no setting in common."""
    shared = {flag.setting for flag in own_side if any(map(flag.agrees_with, other_side))}
    return sorted((flag for flag in flags if flag.setting not in shared), key=str)


def _may_build(build_file: str, paths: Collection[str]) -> bool:
    if facts_of(build_file).kind != "build":
        return False
    folder = posixpath.dirname(build_file)
    is_shared = not folder or build_file.endswith((".cmake", ".bzl", ".mk", ".py"))
    return is_shared or any(path.startswith(f"{folder}/") for path in paths)


@lru_cache(maxsize=64)
def flags_in(path: str, content: bytes) -> frozenset[Flag]:
    """Find the flags in a build file that can change what compiled code computes."""
    syntax = python.parse(content).syntax if path.endswith(".py") else None
    numbered = enumerate(content.splitlines(), 1)
    lines = [number for number, line in numbered if _MAY_HOLD_FLAG.search(line)]
    found = _in_python(syntax, lines, "", frozenset()) if syntax else _in_text(content)
    return frozenset(flag for flag in found if not _WITHOUT_EFFECT.match(flag.text.lower()))


def _flags(texts: Sequence[str], condition: str, devices: frozenset[str]) -> Iterator[Flag]:
    return (Flag(text, condition, devices or devices_in(text)) for text in texts)


def _in_python(
    node: ast.AST, lines: list[int], condition: str, devices: frozenset[str]
) -> Iterator[Flag]:
    """Read the statements that have one of these lines."""
    if isinstance(node, ast.stmt) and not any(map(python.line_range(node).__contains__, lines)):
        return
    if isinstance(node, ast.Constant | ast.JoinedStr):
        text = node.value if isinstance(node, ast.Constant) else ast.unparse(node)
        if isinstance(text, str) and "\n" not in text:
            yield from _flags(_FLAG.findall(text), condition, devices)
    elif isinstance(node, ast.Tuple) and (macro := _macro(node)):
        yield from _flags([macro], condition, devices)
    elif isinstance(node, ast.If):
        test = ast.unparse(node.test)
        named = devices_in(test)
        for child in node.body:
            yield from _in_python(
                child, lines, condition if named else f"if {test}", named or devices
            )
        for child in node.orelse:
            is_own = named or isinstance(child, ast.If)
            yield from _in_python(child, lines, condition if is_own else f"unless {test}", devices)
    elif isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            yield from _in_python(value, lines, condition, _named_by(key) or devices)
    else:
        for target in getattr(node, "targets", None) or [getattr(node, "target", None)]:
            devices = _named_by(target) or devices
        for inner in ast.iter_child_nodes(node):
            yield from _in_python(inner, lines, condition, devices)


def _named_by(node: ast.AST | None) -> frozenset[str]:
    return devices_in(ast.unparse(node)) if node else frozenset()


def _macro(node: ast.Tuple) -> str | None:
    """Write an entry of `define_macros` as a flag."""
    name = node.elts[0] if len(node.elts) == 2 else None
    if not (isinstance(name, ast.Constant) and re.fullmatch(r"[A-Z_][A-Z\d_]+", str(name.value))):
        return None
    value = ast.unparse(node.elts[1]).strip("'")
    return f"-D{name.value!s}" + ("" if value == "None" else f"={value}")


def _in_text(content: bytes) -> Iterator[Flag]:
    """Read CMake, Meson, Make or a shell script, one command at a time."""
    text = re.sub(r"(?m)(^|\s)#.*", "", content.decode(errors="replace"))
    conditions: list[str] = []
    for command in re.split(r"\n(?=[ \t]*(?:\w+\s*[(+=:?]|if\b|el|end|fi\b))", text):
        first = " ".join(command.strip().partition("\n")[0].split())
        if re.match(r"(?i)(endif|fi|else|elif)", first) and conditions:
            earlier = conditions.pop()
            first = f"if not {earlier}" if re.fullmatch(r"(?i)else ?(\(.*)?", first) else first
        if re.match(r"(?i)(if|elseif|elif)", first):
            conditions.append(first)
        texts = _FLAG.findall(command)
        for arguments in _DEFINITIONS.findall(command):
            texts += (
                f"-D{word}" for word in re.findall(r"(?<![\w$-{])[A-Z_]\w+(?:=\S+)?", arguments)
            )
        positive = (each for each in conditions if not re.search(r"(?i)\bnot\b", each))
        devices = devices_in(first.partition("-")[0]) or devices_in(" ".join(positive))
        yield from _flags(texts, "" if devices else "".join(conditions[-1:]), devices)

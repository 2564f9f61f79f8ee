"""Reduces compiled units to the code and data that their registrations reach.

An op is registered by a static initialiser, so those are the roots. Labels are numbered in the
order in which they are reached, which leaves no trace of where anything was defined.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from benchmarks.identical.compiler import Unit

_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|(?<![\w%.@])[A-Za-z_.][\w.$]*|\$str[\w$]*')
_UNIT_HASH = re.compile(r"(\d\d)(?=_GLOBAL__N__|_INTERNAL_)")
# Directives that say how to lay code out, and not what it does.
_LAYOUT = re.compile(
    r"#|\.(file|loc|ident|size|type|hidden|local|align|p2align)\b|\.cfi_(?!lsda|personality)"
)
_PTX_START = re.compile(r"^(?=\.(?:visible|weak|extern|entry|func|global|const|shared)\b)", re.M)
_PTX_FUNCTION = re.compile(r"\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)")
_PTX_VARIABLE = re.compile(r"([\w$]+)\s*[\[=;]")
_PTX_COUNTER = re.compile(r"(\$L__BB|__local_depot|prototype_)\d+")
# This names every kernel of a unit, whether or not it is ever launched.
_REGISTER_ALL = "__sti____cudaRegisterAll"


@dataclass(eq=False)
class _Block:
    """What stands between one label and the next."""

    scope: dict[str, "_Block"]
    lines: list[str] = field(default_factory=list)
    function: bool = False
    weak: bool = False
    following: "_Block | None" = None
    kernel: "_Block | None" = None


@dataclass(frozen=True)
class Reached:
    digests: tuple[str, ...]
    functions: int
    kernels: int


def reached(units: Sequence[Unit]) -> Reached:
    exported: dict[str, _Block] = {}
    roots = [root for unit in units for root in _read_unit(unit, exported)]
    walks = [_walk(root, exported) for root in roots]
    blocks = {block for _, seen in walks for block in seen}
    return Reached(
        tuple(sorted(digest for digest, _ in walks)),
        sum(block.function for block in blocks),
        sum(block.kernel is not None for block in blocks),
    )


def _walk(root: _Block, exported: dict[str, _Block]) -> tuple[str, list[_Block]]:
    order, numbers, digest = [root], {root: 0}, hashlib.sha256()

    def number(block: _Block) -> str:
        if block not in numbers:
            numbers[block] = len(order)
            order.append(block)
        return f"<{numbers[block]}>"

    def resolve(word: str, scope: dict[str, _Block]) -> str:
        target = scope.get(word)
        if word in exported and (target is None or target.weak):
            target = exported[word]
        return number(target) if target else word

    for block in order:
        pieces = _WORD.split(text := "\n".join(block.lines))
        words = [resolve(word, block.scope) for word in _WORD.findall(text)]
        links = [each and number(each) for each in (block.following, block.kernel)]
        digest.update(repr((pieces, words, links)).encode())
    return digest.hexdigest(), order


def _without_unit_hashes(text: str) -> str:
    """nvcc names an anonymous namespace after its file, with the name's length before it."""
    first, *rest = _UNIT_HASH.split(text)
    pairs = zip(rest[::2], rest[1::2], strict=True)
    return first + "".join("4unit" + after[int(length) :] for length, after in pairs)


def _read_unit(unit: Unit, exported: dict[str, _Block]) -> list[_Block]:
    """Adds to `exported` as a linker would, and returns the static initialisers."""
    assembly = _without_unit_hashes(unit.assembly)
    scope: dict[str, _Block] = {}
    last: dict[str, _Block] = {}
    linkage: dict[str, str] = {}
    roots, section = [], ".text"
    for line in map(str.strip, assembly.splitlines()):
        if not line or _LAYOUT.match(line):
            continue
        directive, *rest = re.split(r"[\s,]+", line, maxsplit=2)
        if directive in (".section", ".text", ".data", ".bss"):
            section = rest[0] if rest else directive
        elif directive in (".globl", ".weak"):
            linkage[rest[0]] = directive
        elif directive in (".set", ".comm"):
            scope[rest[0]] = _Block(scope, [f"{directive} {rest[1]}"])
        elif section.startswith(".init_array"):
            roots.append(rest[0])
        elif line.endswith(":") and not rest:
            is_code, is_local = section.startswith(".text"), line.startswith(".L")
            scope[line[:-1]] = block = _Block(scope, function=is_code and not is_local)
            # Code, and the table of a function's exceptions, run on past a local label.
            in_table = section.startswith(".gcc_except") and not re.match(r"\.LLSDA\d", line)
            if section in last and is_local and (is_code or in_table):
                last[section].following = block
            last[section] = block
        elif section in last:
            last[section].lines.append(line)
    for name in linkage.keys() & scope.keys():
        scope[name].weak = linkage[name] == ".weak"
        if name not in exported or (exported[name].weak and not scope[name].weak):
            exported[name] = scope[name]
    if unit.ptx:
        _link_kernels(assembly, scope, _read_ptx(_without_unit_hashes(unit.ptx)))
    return [scope[name] for name in roots if _REGISTER_ALL not in name]


def _read_ptx(ptx: str) -> dict[str, _Block]:
    scope: dict[str, _Block] = {}
    target, *definitions = _PTX_START.split(re.sub(r"//.*", "", ptx))
    for text in definitions:
        found = _PTX_FUNCTION.search(text) or _PTX_VARIABLE.search(text)
        assert found, text
        if not text.startswith(".extern"):
            body = _PTX_COUNTER.sub(r"\1", text.replace(f"{found[1]}_param_", "param_"))
            # A definition comes after its declaration, and so takes its place.
            scope[found[1]] = _Block(scope, [*target.split(), *body.split()])
    return scope


def _link_kernels(assembly: str, host: dict[str, _Block], device: dict[str, _Block]) -> None:
    """Each registration is given a host function, and the name of the kernel that it launches."""
    calls = [call.start() for call in re.finditer(r"call\s+__cudaRegisterFunction\b", assembly)]
    for start, end in pairwise([0, *calls]):
        loaded = re.findall(r"(?:lea|mov)q\s+([\w.$]+)(?:@GOTPCREL)?\(%rip\)", assembly[start:end])
        stub = next(host[name] for name in reversed(loaded) if host[name].function)
        label = next(name for name in reversed(loaded) if name.startswith(".LC"))
        stub.kernel = device["".join(line.split('"')[1] for line in host[label].lines)]

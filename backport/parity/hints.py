"""What the code says about where to search: its literals, and the functions that changed."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from backport.model import Difference
from backport.parity.journal import Call
from backport.parity.moved import module_name
from backport.parity.scope import Scope
from backport.source import cpp
from backport.source.definitions.graph import definitions_in, is_c_like
from backport.source.graph import included_files

_MOST_NUMBERS, _MOST_WORDS, _MOST_FILES = 12, 400, 30
_POWER_OF_TWO = r"1[uUlL]* ?<< ?\d\d?|2 ?\*\* ?\d\d?"
_NUMBER = rf"(?<![\w.])-?(?:{_POWER_OF_TWO}|0x[\da-fA-F]+|\d+\.?\d*(?:[eE][-+]?\d+)?)"
_BEFORE_A_BOUND = r"[<>=!]=|(?<![<>])[<>%]|\bcase|\bconstexpr[^=;\n]+=|#define +\w+"
_COMPARED = rf"(?:{_BEFORE_A_BOUND}) *(?:\w+\()?({_NUMBER})"
_WORD = re.compile(r"""(["'])([A-Za-z][\w-]{0,23})\1""")
_COMMENT = re.compile(r"(#(?!define)|//).*")


class Hints(Struct, frozen=True):
    numbers: list[float] = []
    words: dict[str, list[str]] = {}
    """The strings of each watched module in their order. The key `""` has those of the kernels."""
    names: list[str] = []
    """Of the ops and definitions that changed, or that use code which differs from the source's."""

    def in_focus(self, call: Call) -> bool:
        return call.name.partition(".")[0] in self.names or call.module.split(".")[-1] in self.names


def hints_of(scope: Scope, differences: Sequence[Difference]) -> Hints:
    differing = [
        line[1:] for each in differences for line in each.diff.split("\n") if line[:1] in "+-"
    ]
    changed, names = _changed_code(scope)
    names |= {name for each in differences for name in (each.name, *each.used_by)}
    names |= {op for path in scope.changed for op in scope.layout.role(path).ops}
    native = [_text(scope, path) for path in _native_files(scope)]
    python = {module_name(scope.tree, path): _text(scope, path) for path in scope.watched}
    telling = _COMMENT.sub("", "\n".join([*differing, *changed]))
    literals = re.findall(_COMPARED, telling) + re.findall(_NUMBER, telling)
    literals += re.findall(_COMPARED, "\n".join([*native, *python.values()]))
    # The variations try 0 and 1 anyway.
    numbers = [value for value in dict.fromkeys(map(_value, literals)) if value not in (0, 1)]
    shared = _words([telling, *native])
    words = {module: _words([text]) + shared for module, text in python.items()}
    return Hints(numbers[:_MOST_NUMBERS], {"": shared, **words}, sorted(names))


def _changed_code(scope: Scope) -> tuple[list[str], set[str]]:
    """Return the changed lines, and the names of the definitions that hold them."""
    lines: list[str] = []
    names: set[str] = set()
    for path, numbers in scope.changed_lines.items():
        if path.endswith(".py") or is_c_like(path):
            content = scope.tree.read(path) or b""
            every = content.decode(errors="replace").split("\n")
            lines += [every[number - 1] for number in numbers if number <= len(every)]
            found = definitions_in(path, content)
            names |= {d.owner or d.name for d in found if any(map(d.has_line, numbers))}
    return lines, names


def _native_files(scope: Scope) -> list[str]:
    def files() -> Iterator[str]:
        of_ops = (path for op in sorted(scope.touched.ops) for path in scope.layout.files(op))
        for path in filter(is_c_like, (*sorted(scope.native), *of_ops)):
            yield from (path, *sorted(included_files(scope.tree, path)))

    found: dict[str, None] = {}
    for path in files():
        if len(found) == _MOST_FILES:
            break
        found[path] = None
    return list(found)


def _text(scope: Scope, path: str) -> str:
    source = cpp.load(scope.tree, path) if is_c_like(path) else None
    return (source.code if source else scope.tree.read(path) or b"").decode(errors="replace")


def _words(texts: Iterable[str]) -> list[str]:
    return [found[2] for text in texts for found in _WORD.finditer(text)][:_MOST_WORDS]


def _value(literal: str) -> float:
    if power := re.search(r"(?:<<|\*\*) ?(\d+)", literal):
        return float(2 ** int(power[1]))
    value = float(int(literal, 16) % 2**64 if "x" in literal else literal)
    return value if abs(value) < float("inf") else 0

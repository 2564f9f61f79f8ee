"""What a C, C++ or CUDA file includes, defines and uses."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from backport.code.files import MAX_BYTES, BlobCache
from backport.git import Tree

if TYPE_CHECKING:
    from backport.code.cpp_syntax import Outline

Branches = tuple[tuple[int, int], ...]
"""The `#if` groups around a line, outermost first: the line of the `#if`, and which branch."""

_COMMENT_OR_LITERAL = re.compile(
    rb"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)"""
    rb"""|R"(?P<tag>[^\s()\\"]{0,16})\(.*?(?:\)(?P=tag)"|\Z)"""
    rb"""|"(?:\\.|[^"\\\n])*"|(?<![0-9a-fA-F])'(?:\\.|[^'\\\n])+'""",
    re.DOTALL,
)
_DIRECTIVE = re.compile(rb"^[ \t]*#[ \t]*(\w*)((?:\\\n|[^\n])*)", re.MULTILINE)
_INCLUDED = re.compile(r'"([^"]+)"|<([^>]+)>')
_IDENTIFIER = re.compile(rb"\b[A-Za-z_]\w*")
_BLANKS = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))


@dataclass(frozen=True)
class Directive:
    name: str
    text: str
    line: int
    start: int
    end: int
    branches: Branches
    """For `#if`, `#elif` and `#else`, this includes the branch that it opens."""


@dataclass(frozen=True)
class Include:
    name: str
    quoted: bool
    line: int
    optional: bool = False
    """It is under `#if 0` or `__has_include`."""


class Source:
    """One file. Each property is worked out when first asked for; only `outline` needs a parser."""

    def __init__(self, content: bytes) -> None:
        self.content = (
            content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
            if len(content) <= MAX_BYTES
            else b""
        )

    @cached_property
    def code(self) -> bytes:
        """The content with comments blanked. Offsets and lines are kept."""
        return _COMMENT_OR_LITERAL.sub(
            lambda m: blank(m[0]) if m[0].startswith(b"/") else m[0], self.content
        )

    @cached_property
    def bare(self) -> bytes:
        """The content with comments and literals blanked."""
        return _COMMENT_OR_LITERAL.sub(lambda m: blank(m[0]), self.content)

    @cached_property
    def directives(self) -> list[Directive]:
        found = []
        branches: Branches = ()
        line, counted = 1, 0
        for match in _DIRECTIVE.finditer(self.bare):
            line += self.bare.count(b"\n", counted, match.start())
            counted = match.start()
            name = match[1].decode()
            if name.startswith("if"):
                branches = (*branches, (line, 0))
            elif name.startswith("el") and branches:
                branches = (*branches[:-1], (branches[-1][0], branches[-1][1] + 1))
            elif name == "endif":
                branches = branches[:-1]
            text = self.code[match.start(2) : match.end()].replace(b"\\\n", b" ")
            words = " ".join(text.decode(errors="surrogateescape").split())
            found.append(Directive(name, words, line, *match.span(), branches))
        return found

    @cached_property
    def conditions(self) -> dict[tuple[int, int], Directive]:
        """The directive that opens each branch."""
        return {
            directive.branches[-1]: directive
            for directive in self.directives
            if directive.name.startswith(("if", "el")) and directive.branches
        }

    def branches_at(self, line: int) -> Branches:
        return next((d.branches for d in reversed(self.directives) if d.line <= line), ())

    def is_disabled(self, branches: Branches) -> bool:
        return any(self.conditions[branch].text in ("0", "false") for branch in branches)

    @cached_property
    def includes(self) -> list[Include]:
        found = []
        for directive in self.directives:
            match = _INCLUDED.match(directive.text)
            if match and directive.name in ("include", "import"):
                optional = self.is_disabled(directive.branches) or any(
                    "__has_include" in self.conditions[start, 0].text
                    for start, _ in directive.branches
                )
                name = match[1] or match[2]
                found.append(Include(name, bool(match[1]), directive.line, optional))
        return found

    @cached_property
    def macros(self) -> dict[str, int]:
        """The macros that it defines, each with a line."""
        return {
            re.split(r"\W", directive.text)[0]: directive.line
            for directive in self.directives
            if directive.name == "define"
        }

    @cached_property
    def used(self) -> frozenset[str]:
        """Every identifier outside comments and literals."""
        return frozenset(word.decode() for word in set(_IDENTIFIER.findall(self.bare)))

    @cached_property
    def outline(self) -> Outline:
        from backport.code.cpp_syntax import outline

        return outline(self)

    @cached_property
    def defined(self) -> dict[str, int]:
        """The functions, types, constants and macros that it defines, each with a line."""
        return {d.name: d.line for d in self.outline.definitions} | self.macros

    def line_of(self, offset: int) -> int:
        return self.content.count(b"\n", 0, offset) + 1


def blank(text: bytes) -> bytes:
    """Spaces in place of all but line ends."""
    return text.translate(_BLANKS)


@lru_cache(maxsize=64)
def parse(content: bytes) -> Source:
    return Source(content)


_cache = BlobCache(parse)


def load(tree: Tree, path: str) -> Source | None:
    """The file, or None if the tree has no such regular file."""
    return _cache.load(tree, path)

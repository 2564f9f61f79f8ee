"""Reads a version of a file as code: without its comments and layout, or by definition."""

import re
from collections.abc import Iterable, Sequence

from backport.git import Entry, Repo
from backport.limits import LARGEST_PARSED
from backport.source.definitions.definition import Definition

# `#include` and `#if` are code, so a `#` needs a space after it.
_COMMENT = re.compile(rb"(?:#(?=\s|$)|//).*|/\*.*?\*/|^\s*/?\*(?:[\s*/].*|$)")
_COMMENT_MARK = re.compile(rb"[#/*]")
_LAYOUT = b" \t\r\n\\,'\"(){}"


def content_of(repo: Repo, entry: Entry | None) -> bytes:
    """Read a file. What is absent, not a file or too large to parse is empty."""
    content = repo.content(entry)
    return content if len(content) <= LARGEST_PARSED else b""


def squeezed(text: bytes) -> bytes:
    """Remove all that a formatter may add or change. It is rough, but fast on a whole file."""
    return text.translate(None, _LAYOUT)


def without_comments(lines: Iterable[bytes]) -> list[bytes]:
    return [_COMMENT.sub(b"", line) if _COMMENT_MARK.search(line) else line for line in lines]


def definitions_of(path: str, content: bytes) -> Sequence[Definition] | None:
    """List a file's definitions. None if it is not code that can be read."""
    from backport.source.definitions.graph import definitions_in, is_readable

    return definitions_in(path, content) if is_readable(path, content) else None


def code_lines(definition: Definition) -> list[bytes]:
    """List a definition's lines that are code, without their indentation."""
    lines = definition.shown.encode(errors="replace").split(b"\n")
    return [line.strip() for line in lines if squeezed(line).strip(b";")]

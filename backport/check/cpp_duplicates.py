"""C++ definitions and registrations that appear twice."""

import posixpath
from collections import Counter
from collections.abc import Hashable, Iterator

from msgspec import Struct

from backport.check.change import Change
from backport.check.problem import File, Problem, error_if, finding
from backport.model import Finding
from backport.source import cpp
from backport.source.cpp import CppFile
from backport.source.cpp_registrations import registrations
from backport.source.file_types import CPP_SUFFIXES, HEADER_SUFFIXES
from backport.source.files import stem


class _Entry(Struct, frozen=True):
    key: Hashable
    name: str
    verb: str
    line: int
    certain: bool = True
    block: int = 0
    shared: bool = False
    """Another file of the same build must not have it too."""
    keywords: tuple[str, ...] = ()


def problems(file: File) -> Iterator[Problem]:
    source = cpp.parse(file.content)
    seen: dict[Hashable, list[_Entry]] = {}
    counts: Counter[Hashable] = Counter()
    for entry in _entries(source):
        earlier = seen.setdefault((entry.key, entry.block), [])
        first = next((e for e in reversed(earlier) if _both_compile(source, e, entry)), None)
        earlier.append(entry)
        if first:
            counts[entry.key] += 1
            message = f"`{entry.name}` is {entry.verb} twice, here and at line {first.line}."
            # pybind lets one function be bound again under other keyword names.
            renamed = first.keywords and entry.keywords and first.keywords != entry.keywords
            severity = error_if(first.certain and entry.certain and not renamed)
            yield Problem(
                "duplicate", severity, entry.line, message, (entry.key, counts[entry.key])
            )


def findings(change: Change) -> Iterator[Finding]:
    """New entries that another file of the same folder has too."""
    added: dict[Hashable, tuple[str, _Entry]] = {}
    for file in change.files:
        if file.path.endswith(CPP_SUFFIXES) and not file.path.endswith(HEADER_SUFFIXES):
            old = {e.key for e in _entries(cpp.parse(file.earlier.content))} if file.earlier else ()
            source = cpp.parse(file.content)
            for entry in _entries(source):
                if entry.shared and entry.key not in old and not source.conditions_at(entry.line):
                    added[posixpath.dirname(file.path), entry.key] = (file.path, entry)
    names = {entry.name.encode() for _, entry in added.values()}
    folders = sorted({posixpath.dirname(path) for path, _ in added.values()})
    beside = [posixpath.join(f, name) for f in folders for name in change.after.listdir(f)]
    for other in (path for path in beside if path.endswith(CPP_SUFFIXES)):
        folder = posixpath.dirname(other)
        content = change.after.read(other) or b""
        twin_source = cpp.parse(content) if any(name in content for name in names) else None
        for twin in _entries(twin_source) if twin_source else ():
            path, entry = added.get((folder, twin.key), (other, twin))
            if (
                twin_source
                and stem(path) != stem(other)
                and not twin_source.conditions_at(twin.line)
            ):
                message = f"`{entry.name}` is {entry.verb} twice, here and at {other}:{twin.line}."
                # Only the build knows whether both files go into one library. Two schemas of one
                # op clash even from two libraries.
                certain = isinstance(entry.key, tuple) and entry.key[0] == "schema"
                problem = Problem("duplicate", error_if(certain), entry.line, message, None)
                yield finding(path, problem)


def _entries(source: CppFile) -> Iterator[_Entry]:
    for found in source.outline.definitions:
        is_call = found.name.isupper() and found.kind == "function"
        if found.kind == "alias" or (is_call and not found.name.startswith("TEST")):
            continue
        shared = found.kind == "function" and not found.internal and found.name != "main"
        key = (found.kind, found.scope, found.signature)
        yield _Entry(
            key, found.name, "defined", found.line, found.certain, 0, shared and not is_call
        )
    for entry in registrations(source):
        identity = (entry.kind, entry.owner, entry.name, entry.detail)
        shared = entry.kind != "pybind"
        yield _Entry(
            identity,
            entry.name,
            "registered",
            entry.line,
            True,
            entry.block,
            shared,
            entry.keywords,
        )
    for directive in source.directives:
        if directive.name == "define":
            name = directive.macro
            yield _Entry(("define", name), name, "defined", directive.line, certain=False)


def _both_compile(source: CppFile, first: _Entry, second: _Entry) -> bool:
    """Whenever one of them is compiled, the other is too, and with the same macros."""
    one, other = source.conditions_at(first.line), source.conditions_at(second.line)
    if not (one == other or (first.certain and (one < other or other < one))):
        return False
    if any(source.is_disabled(source.branches_at(entry.line)) for entry in (first, second)):
        return False
    # Macros can mislead the grammar about which class or function a definition is in.
    if first.verb == "defined" and source.block_at(first.line) != source.block_at(second.line):
        return False
    if any(first.name in text for _, text in one ^ other):  # `#ifndef NAME` around the second.
        return False
    return not any(
        first.line < directive.line < second.line
        and directive.name == "undef"
        and directive.macro in str(first.key)
        for directive in source.directives
    )

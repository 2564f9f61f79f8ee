"""C++ names that the project defined before the pick, or defines on the source branch only."""

import re
from collections.abc import Iterator

from msgspec import Struct

from backport.check.change import Change
from backport.check.problem import File, Problem, error_if, finding
from backport.git import Tree
from backport.model import Finding
from backport.source import cpp
from backport.source.cpp import CppFile
from backport.source.cpp_mentions import Mention, mentions
from backport.source.file_types import CPP_LIKE_SUFFIXES, CPP_SUFFIXES, HEADER_SUFFIXES, is_unit
from backport.source.graph import included_files
from backport.source.headers import headers_of
from backport.source.search import files_with

_STATEMENT = re.compile(rb"[^;{}]+[;{}]?")
_PROSE = (".md", ".rst", ".txt", ".patch")


class _Symbol(Struct, frozen=True):
    name: str
    home: str
    """The file that defines it, in the tree that has it."""
    scope: tuple[str, ...]
    private: bool
    """Only its own file sees it."""
    fallback: bool
    """It is defined under an `#if`, as stand-ins for a library's own are."""


def findings(change: Change) -> Iterator[Finding]:
    removed = _removed(change)
    wanted = [(file.path, symbol) for file in change.files for symbol in _unpicked(file)]
    symbols = [*((None, symbol) for symbol in removed), *wanted]
    holders = files_with(change.after, (symbol.name for _, symbol in symbols))
    contents = {path: change.after.read(path) or b"" for path in holders}
    imports_more = bool(removed) and _reaches_new_library(change)
    for user, symbol in symbols:
        places = [path for path, content in contents.items() if symbol.name.encode() in content]
        if symbol.private and user is None:
            # It may have moved, but only to a header.
            places = [p for p in places if p == symbol.home or p.endswith(HEADER_SUFFIXES)]
        found = {
            path: [m for m in mentions(source, symbol.name) if m.qualifier in ("", *symbol.scope)]
            for path in places
            if path.endswith(CPP_LIKE_SUFFIXES) and (source := cpp.load(change.after, path))
        }
        everywhere = [mention for each in found.values() for mention in each]
        if any(mention.role == "definition" for mention in everywhere):
            continue
        doubtful = (
            symbol.fallback
            or (user is None and imports_more)
            or any(mention.role == "unclear" for mention in everywhere)
            or any(p not in found and _may_define(p) for p in places)
        )
        for path, each in found.items():
            if path == user or (user is None and _could_see(change.before, path, symbol, each)):
                yield from _report(path, symbol, each, removed=user is None, certain=not doubtful)


def _report(
    path: str, symbol: _Symbol, found: list[Mention], *, removed: bool, certain: bool
) -> Iterator[Finding]:
    uses = [mention.line for mention in found if mention.role != "prototype"]
    if not uses:
        return
    if removed:
        kind, cause = "removed-symbol", f"the pick removed it from {symbol.home}"
    else:
        kind, cause = "undefined-name", f"only the source branch defines it, in {symbol.home}"
    message = f"`{symbol.name}` is used here, but {cause}."
    yield finding(path, Problem(kind, error_if(certain), uses[0], message, None, symbol.name))


def _may_define(path: str) -> bool:
    """A template, a generator or a compiler flag may."""
    return path.endswith("CMakeLists.txt") or not path.endswith(_PROSE)


def _could_see(before: Tree, path: str, symbol: _Symbol, found: list[Mention]) -> bool:
    """Whether this file meant that definition, and not a library's of the same name."""
    if path == symbol.home or any(mention.role == "prototype" for mention in found):
        return True
    included = included_files(before, path)
    return symbol.home in included or any(
        mention.role == "prototype"
        for header in included
        if (source := cpp.load(before, header))
        for mention in mentions(source, symbol.name)
    )


def _symbols(path: str, source: CppFile, names: set[str] | frozenset[str]) -> Iterator[_Symbol]:
    in_header = not path.endswith(CPP_SUFFIXES) or not is_unit(path)
    for name in names & source.macros.keys():
        yield _Symbol(
            name, path, (), not in_header, bool(source.conditions_at(source.macros[name]))
        )
    for found in source.outline.definitions:
        if found.name in names and found.certain and not found.member:
            private = not in_header and (found.internal or found.kind != "function")
            # Overloads of a library's function, such as atomicAdd, sit under an `#if` too.
            yield _Symbol(
                found.name, path, found.scope, private, bool(source.conditions_at(found.line))
            )


def _removed(change: Change) -> list[_Symbol]:
    kept: set[str] = set()
    for file in change.files:
        if file.path.endswith(CPP_SUFFIXES):
            kept |= cpp.parse(file.content).defined.keys()
    return list(
        {
            symbol.name: symbol
            for path in change.old_paths(CPP_SUFFIXES)
            if (old := cpp.load(change.before, path))
            for symbol in _symbols(path, old, old.defined.keys() - kept)
        }.values()
    )


def _unpicked(file: File) -> list[_Symbol]:
    """The names that the file newly uses, which unpicked commits of the source define."""
    if not file.sources or not file.path.endswith(CPP_SUFFIXES):
        return []
    source = cpp.parse(file.content)
    old = cpp.parse(file.earlier.content).used if file.earlier else frozenset()
    names = set(source.used - old - source.defined.keys())
    symbols: dict[str, _Symbol] = {}
    for tree in file.sources if names else ():
        homes = {file.path, *included_files(tree, file.path)}
        # What it only declares is defined in some other file, which the linker finds.
        declared = names & {
            name
            for path in homes
            if tree.entry(path) != (file.before and file.before.entry(path))
            and (header := cpp.load(tree, path))
            for name in header.outline.prototypes
        }
        wanted = dict.fromkeys(files_with(tree, declared, CPP_SUFFIXES), declared)
        for path, sought in sorted((wanted | dict.fromkeys(homes, names)).items()):
            theirs = cpp.load(tree, path) if tree.entry(path) != file.tree.entry(path) else None
            here = theirs and cpp.load(file.tree, path)
            if theirs and sought & _words_of_own_statements(theirs, here):
                lacking = sought - here.defined.keys() if here else sought
                symbols |= {symbol.name: symbol for symbol in _symbols(path, theirs, lacking)}
    return list(symbols.values())


def _words_of_own_statements(theirs: CppFile, here: CppFile | None) -> set[str]:
    """Only these can the source's file define and ours not. It spares parsing both."""
    ours = _STATEMENT.findall(here.code) if here else []
    own = set(_STATEMENT.findall(theirs.code)).difference(ours)
    return {word.decode() for word in set(cpp.IDENTIFIER.findall(b" ".join(own)))}


def _reaches_new_library(change: Change) -> bool:
    """The pick includes a header from outside the tree, which may now give the name."""
    headers = headers_of(change.after)
    for file in change.files:
        if file.path.endswith(CPP_SUFFIXES):
            old = {i.name for i in cpp.parse(file.earlier.content).includes} if file.earlier else ()
            for include in cpp.parse(file.content).includes:
                if include.name not in old and not headers.resolve(file.path, include):
                    return True
    return False

"""C++ names that the project defined before the pick, or defines on the source branch only.

A use is an error, or a warning if the name stood under an `#if` or a macro or library may give it.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from backport.check.change import Change
from backport.check.problem import File, error_if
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
_DOCUMENT_SUFFIXES = (".md", ".rst", ".txt", ".patch")


class _Symbol(Struct, frozen=True):
    name: str
    path: str
    """The file that defines it, in the tree that has it."""
    scope: tuple[str, ...]
    private: bool
    """Only its own file sees it."""
    fallback: bool
    """It is defined under an `#if`, as a replacement for a library's own often is."""


def findings(change: Change) -> Iterator[Finding]:
    removed = _removed(change)
    # Each symbol with the file that newly uses it, or with None if the pick removed it.
    symbols: list[tuple[str | None, _Symbol]] = [(None, symbol) for symbol in removed]
    symbols += [(f.path, symbol) for f in change.files(CPP_SUFFIXES) for symbol in _unpicked(f)]
    holders = files_with(change.after, (symbol.name for _, symbol in symbols))
    contents = {path: change.after.read(path) or b"" for path in holders}
    new_library = bool(removed) and _includes_new_library(change)
    for user, symbol in symbols:
        places = [path for path, content in contents.items() if symbol.name.encode() in content]
        if symbol.private and user is None:
            # It may have moved, but only to a header.
            places = [p for p in places if p == symbol.path or p.endswith(HEADER_SUFFIXES)]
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
            or (user is None and new_library)
            or any(mention.role == "unclear" for mention in everywhere)
            or any(p not in found and _may_define(p) for p in places)
        )
        for path, each in found.items():
            if user is None and _could_see(change.before, path, symbol, each):
                kind, cause = "removed-symbol", "the pick removed it from"
            elif path == user:
                kind, cause = "undefined-name", "only the source branch defines it, in"
            else:
                continue
            if uses := [mention.line for mention in each if mention.role != "prototype"]:
                message = f"`{symbol.name}` is used here, but {cause} {symbol.path}."
                yield Finding(kind, error_if(not doubtful), path, uses[0], message, symbol.name)


def _may_define(path: str) -> bool:
    """Whether a file that is not C++ may define a name, as a template or a build file can."""
    return path.endswith("CMakeLists.txt") or not path.endswith(_DOCUMENT_SUFFIXES)


def _could_see(before: Tree, path: str, symbol: _Symbol, found: list[Mention]) -> bool:
    """Whether this file meant that definition, and not a library's of the same name."""
    if path == symbol.path or any(mention.role == "prototype" for mention in found):
        return True
    included = included_files(before, path)
    return symbol.path in included or any(
        mention.role == "prototype"
        for header in included
        for mention in mentions(cpp.load_or_empty(before, header), symbol.name)
    )


def _symbols(path: str, source: CppFile, names: set[str]) -> Iterator[_Symbol]:
    in_header = not path.endswith(CPP_SUFFIXES) or not is_unit(path)
    for name in names & source.macros.keys():
        fallback = bool(source.conditions_at(source.macros[name]))
        yield _Symbol(name, path, (), not in_header, fallback)
    for found in source.outline.definitions:
        if found.name in names and found.certain and not found.member:
            private = not in_header and (found.internal or found.kind != "function")
            # Overloads of a library's function, such as atomicAdd, are under an `#if` too.
            fallback = bool(source.conditions_at(found.line))
            yield _Symbol(found.name, path, found.scope, private, fallback)


def _removed(change: Change) -> list[_Symbol]:
    """Return the symbols that the changed files defined before, and no longer define."""
    kept = {name for file in change.files(CPP_SUFFIXES) for name in cpp.parse(file.content).defined}
    symbols: dict[str, _Symbol] = {}
    for path in change.old_paths(CPP_SUFFIXES):
        old = cpp.load_or_empty(change.before, path)
        symbols |= {s.name: s for s in _symbols(path, old, old.defined.keys() - kept)}
    return list(symbols.values())


def _unpicked(file: File) -> list[_Symbol]:
    """The names that the file newly uses, which unpicked commits of the source define."""
    if not file.sources:
        return []
    source = cpp.parse(file.content)
    names = set(source.used - cpp.parse(file.old_content).used - source.defined.keys())
    if not names:
        return []
    symbols: dict[str, _Symbol] = {}
    for tree in file.sources:
        visible = {file.path, *included_files(tree, file.path)}
        # What it only declares is defined in some other file, which the linker finds.
        declared = names & {
            name
            for path in visible
            if tree.entry(path) != (file.before and file.before.entry(path))
            for name in cpp.load_or_empty(tree, path).outline.prototypes
        }
        wanted = dict.fromkeys(files_with(tree, declared, CPP_SUFFIXES), declared)
        for path, sought in sorted((wanted | dict.fromkeys(visible, names)).items()):
            theirs = cpp.load(tree, path) if tree.entry(path) != file.tree.entry(path) else None
            here = theirs and cpp.load(file.tree, path)
            if theirs and sought & _words_of_own_statements(theirs, here):
                missing = sought - here.defined.keys() if here else sought
                symbols |= {symbol.name: symbol for symbol in _symbols(path, theirs, missing)}
    return list(symbols.values())


def _words_of_own_statements(theirs: CppFile, here: CppFile | None) -> set[str]:
    """Return the words of statements that only `theirs` has. This is faster than parsing both."""
    ours = _STATEMENT.findall(here.code) if here else []
    own = set(_STATEMENT.findall(theirs.code)).difference(ours)
    return {word.decode() for word in set(cpp.IDENTIFIER.findall(b" ".join(own)))}


def _includes_new_library(change: Change) -> bool:
    """Whether the pick includes a new header from outside the tree, which may define any name."""
    headers = headers_of(change.after)
    for file in change.files(CPP_SUFFIXES):
        old = {include.name for include in cpp.parse(file.old_content).includes}
        for include in cpp.parse(file.content).includes:
            if include.name not in old and not headers.resolve(file.path, include):
                return True
    return False

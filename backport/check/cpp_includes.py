"""Includes of the project's own headers that lead nowhere."""

import posixpath
import re
from collections.abc import Iterator

import msgspec

from backport.check import generated
from backport.check.change import Change
from backport.check.problem import File, Problem, Severity, error_if, introduced
from backport.git import Tree
from backport.git.objects import SUBMODULE_MODE
from backport.model import Finding
from backport.source import cpp
from backport.source.cpp import Include
from backport.source.file_types import CPP_LIKE_SUFFIXES
from backport.source.files import folders_above
from backport.source.headers import headers_of
from backport.source.search import files_with

# A copy there stands in for a header that is otherwise installed.
_STAND_IN = re.compile(r"(^|/)(\w*(stub|mock|fake)\w*|third_?party|3rdparty|vendor\w*|extern\w*)/")


def problems(file: File) -> Iterator[Problem]:
    headers = headers_of(file.tree)
    old = cpp.parse(file.earlier.content).includes if file.earlier else []
    for include in cpp.parse(file.content).includes:
        if include.optional or not (include.quoted or "/" in include.name):
            continue
        if found := headers.resolve(file.path, include):
            yield from _wrong_way(file, include, found)
            continue
        is_new = file.before is not None and all(include.name != other.name for other in old)
        if severity := _judge(file, include, is_new):
            message = f"This branch has no header `{include.name}`."
            if severity == "warning":
                message += " That is fine if it is installed or generated."
            yield Problem("include", severity, include.line, message, include.name, include.name)


def findings(change: Change) -> Iterator[Finding]:
    """Unchanged files that include a header which the pick deleted or moved."""
    gone = [path for path in change.old_paths(CPP_LIKE_SUFFIXES) if path not in change.after]
    changed = {file.path for file in change.files}
    for path in files_with(change.after, map(posixpath.basename, gone), CPP_LIKE_SUFFIXES):
        for found in introduced(problems, change.file(path)) if path not in changed else ():
            yield msgspec.structs.replace(found, message=f"{found.message} The pick removed it.")


def _wrong_way(file: File, include: Include, found: list[str]) -> Iterator[Problem]:
    """`../x.h` that is not there, where another branch has it just there."""
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(file.path), include.name))
    if found != [beside] and include.quoted and any(beside in tree for tree in file.references):
        message = f"This branch has no {beside}. The include path would have to lead to {found[0]}."
        yield Problem("include", "warning", include.line, message, include.name, include.name)


def _judge(file: File, include: Include, is_new: bool) -> Severity | None:
    paths = {file.path, file.earlier.path} if file.earlier else {file.path}
    ours = [
        header
        for tree in file.references
        for path in paths
        for header in headers_of(tree).resolve(path, include)
    ]
    if not ours and not (include.quoted and is_new):
        return None
    # Judged as it was before, so that an old include is not taken for a new fault.
    if file.before is None:
        return "error"
    if is_new and _is_foreign(file.before, include):
        return None
    if generated.builds_header(file.tree, include.name) or _in_submodule(file, include):
        return "warning" if ours else None
    if ours:
        return error_if(include.quoted and not all(map(_STAND_IN.search, ours)))
    return error_if(_looks_like_ours(file, include))


def _is_foreign(tree: Tree, include: Include) -> bool:
    """The target's files already include it, or its folder, without the tree holding that."""
    folder = include.name.partition("/")[0]
    has_folder = folder != include.name and not folder.startswith(".")
    if has_folder and not any(f"/{folder}/" in f"/{path}" for path in tree.files):
        texts = [f'"{folder}/', f"<{folder}/"]
    else:
        texts = [f'"{include.name}"', f"<{include.name}>"]
    return any(
        other.name.startswith(texts[0].strip('"')) and not headers_of(tree).resolve(path, other)
        for path in files_with(tree, texts, CPP_LIKE_SUFFIXES, whole_words=False)
        if (source := cpp.load(tree, path))
        for other in source.includes
    )


def _in_submodule(file: File, include: Include) -> bool:
    parts = set(include.name.removesuffix(".h").split("/"))
    return ".gitmodules" in file.tree and any(
        entry.mode == SUBMODULE_MODE and posixpath.basename(path) in parts
        for path, entry in file.tree.files.items()
    )


def _looks_like_ours(file: File, include: Include) -> bool:
    """Its path leads from the including file into a folder of the tree."""
    folder = posixpath.dirname(include.name)
    beside = posixpath.normpath(posixpath.join(folders_above(file.path)[0], folder))
    return include.name.startswith(".") and bool(file.tree.listdir(beside))

"""Python calls of compiled functions that the extension does not register."""

import re
from collections.abc import Iterator

from backport.check.change import Change
from backport.check.problem import error_if
from backport.git import Tree
from backport.model import Finding
from backport.source import cpp
from backport.source.cpp_registrations import Registration, registrations
from backport.source.file_types import CPP_LIKE_SUFFIXES
from backport.source.search import files_with

# `torch.ops.namespace.name`, or an attribute of what is named like an extension module.
_CALL = re.compile(
    rb"(?m)^(?![ \t]*(?:from|import) )[^#\n]*?"
    rb"(?:\bops\.(\w+)|\b(?:\w*_)?(?:C|ext|ext_module|extension|cuda|lib))\.(\w+)"
)


def findings(change: Change) -> Iterator[Finding]:
    removed = _registered(change.before, change.old_paths(CPP_LIKE_SUFFIXES))
    changed = [path for path in change.paths if path.endswith(CPP_LIKE_SUFFIXES)]
    added = _registered(change.after, changed)
    removed = {name: entry for name, entry in removed.items() if name not in added}
    for path in files_with(change.after, _absent(change.after, set(removed)), [".py"]):
        cause = "the pick removed its registration"
        yield from _report(change.after, path, removed, "removed-symbol", cause)
    if not change.sources:
        return
    called = {
        file.path: _called(file.content) - _called(file.old_content) - removed.keys()
        for file in change.files(".py")
    }
    absent = _absent(change.after, set().union(*called.values()) - added.keys())
    unpicked: dict[str, Registration] = {}
    for tree in change.sources:
        unpicked |= _registered(tree, files_with(tree, absent, CPP_LIKE_SUFFIXES))
    for path, names in called.items():
        wanted = {name: unpicked[name] for name in names & absent & unpicked.keys()}
        cause = "only the source branch registers it"
        yield from _report(change.after, path, wanted, "undefined-name", cause)


def _called(content: bytes) -> set[str]:
    return {match[2].decode() for match in _CALL.finditer(content)}


def _registered(tree: Tree, paths: list[str]) -> dict[str, Registration]:
    return {
        entry.name.partition(".")[0]: entry
        for path in paths
        for entry in registrations(cpp.load_or_empty(tree, path))
        if entry.kind in ("pybind", "schema")
    }


def _absent(tree: Tree, names: set[str]) -> set[str]:
    """Return the names that no C++ file registers."""
    return names - _registered(tree, files_with(tree, names, CPP_LIKE_SUFFIXES)).keys()


def _report(
    tree: Tree, path: str, entries: dict[str, Registration], kind: str, cause: str
) -> Iterator[Finding]:
    content = tree.read(path) or b""
    calls = {match[2].decode(): match for match in reversed(list(_CALL.finditer(content)))}
    for name in _absent(tree, calls.keys() & entries.keys()):
        entry, match = entries[name], calls[name]
        namespace = (match[1] or b"").decode()
        # A namespace in capitals or with brackets is a macro, which may stand for any.
        spelled_out = entry.owner.isidentifier() and not entry.owner.isupper()
        if namespace and (entry.kind != "schema" or (spelled_out and namespace != entry.owner)):
            continue
        probed = re.search(rb"""(hasattr|getattr)\(.*["']%s["']""" % name.encode(), content)
        certain = not probed and not may_be_registered(tree, name, bool(namespace))
        line = content.count(b"\n", 0, match.start(2)) + 1
        message = f"`{name}` is called here, but {cause}."
        yield Finding(kind, error_if(certain), path, line, message, name)


def may_be_registered(tree: Tree, name: str, is_torch_op: bool) -> bool:
    """Whether it is registered in some way that we do not read: by a macro, or from Python."""
    word = name.encode()
    spelled = re.compile(
        rb"""["':]%s["'(.]|(?m:^\s*[A-Z_]*(DEF|BIND|EXPORT)\w*\(\s*%s\b)""" % (word, word)
    )
    endings = (*CPP_LIKE_SUFFIXES, ".py") if is_torch_op else CPP_LIKE_SUFFIXES
    return any(spelled.search(tree.read(p) or b"") for p in files_with(tree, [name], endings))

"""Files that the pick left alone, but whose imports it took away."""

import ast
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from backport.check import python_imports, python_names
from backport.check.change import Change
from backport.check.problem import Problem, error_if, finding, introduced
from backport.code import python
from backport.code.files import files_with, stem
from backport.code.modules import modules_of
from backport.model import Finding

_FROM_IMPORT = re.compile(rb"\bfrom\s+[\w.]+\s+import\b\s*(\([^)]*|(?:\\\r?\n|[^\n])*)")
_MODULE_IMPORT = re.compile(rb"(?m)^\s*(?:from\s+[\w.]+|import\s.*)")
_ATTRIBUTE = re.compile(rb"\.\s*(\w+)")


def findings(change: Change) -> Iterator[Finding]:
    names: set[str] = set()
    modules: set[str] = set()
    for path in change.old_paths((".py",)):
        if path in change.after:
            names |= _lost_names(change, path)
        else:
            modules.add(posixpath.basename(_module_path(path)))
    changed = {file.path for file in change.files}
    for path in files_with(change.after, filter(None, names | modules), [".py"]):
        if path in changed or not _may_refer(change.after.read(path) or b"", names, modules):
            continue
        file = change.file(path)
        found = introduced(python_imports.problems, file)
        if "*" in python.parse(file.content).imported or path.endswith("__init__.py"):
            found += introduced(python_names.problems, file)
        for item in found:
            message = f"{item.message} The pick removed it."
            yield msgspec.structs.replace(item, kind="removed-symbol", message=message)
    yield from _removed_methods(change)


def _module_path(path: str) -> str:
    return posixpath.dirname(path) if stem(path) == "__init__" else path.removesuffix(".py")


def _lost_names(change: Change, path: str) -> set[str]:
    old, new = python.load(change.before, path), python.load(change.after, path)
    if old is None or new is None or new.syntax is None:
        return set()
    lost = {*old.defined, *old.imported} - {*new.defined, *new.imported, "*"}
    stars = {str(star) for star in new.imported.get("*", [])}
    if any(str(star) not in stars for star in old.imported.get("*", [])):
        lost |= modules_of(change.before).starred_names(path)
    if new.exports is not None:  # A star import no longer gives what left `__all__`.
        lost |= (old.exports or {*old.defined, *old.imported}) - new.exports
    return lost


def _may_refer(content: bytes, names: set[str], modules: set[str]) -> bool:
    """A quick look that spares parsing each file with `import os` when one such line goes."""
    taken = b" ".join(_FROM_IMPORT.findall(content))
    if b"*" in taken or b"__all__" in content:
        return True
    reached = {*re.findall(rb"\w+", taken), *_ATTRIBUTE.findall(content)}
    imported = set(re.findall(rb"\w+", b" ".join(_MODULE_IMPORT.findall(content))))
    return any(name.encode() in reached for name in names | modules) or any(
        name.encode() in imported for name in modules
    )


@dataclass(frozen=True)
class _Method:
    owner: str
    name: str
    has_bases: bool


def _methods(module: python.Module | None) -> set[_Method]:
    return {
        _Method(node.name, item.name, any(python.dotted(base) != "object" for base in node.bases))
        for node, _ in (module.statements if module else ())
        if isinstance(node, ast.ClassDef)
        for item in node.body
        if isinstance(item, python.FUNCTIONS) and not item.name.startswith("__")
    }


def _removed_methods(change: Change) -> Iterator[Finding]:
    """Calls through `self` or the class of a method that nothing defines any more."""
    removed: dict[str, tuple[str, _Method]] = {}
    for path in change.old_paths((".py",)):
        new = python.load(change.after, path)
        if new and new.syntax:
            for method in _methods(python.load(change.before, path)) - _methods(new):
                removed[method.name] = (path, method)
    holders = {
        path: change.after.read(path) or b"" for path in files_with(change.after, removed, [".py"])
    }
    for name, (home, method) in removed.items():
        word = re.escape(name.encode())
        defines = re.compile(rb"""def\s+%s\b|\b%s\s*[:=](?!=)|["']%s["']""" % (word, word, word))
        users = [path for path, content in holders.items() if name.encode() in content]
        if not any(defines.search(holders[path]) for path in users):
            for path in users:
                yield from _calls(python.parse(holders[path]), path, home, method)


def _calls(module: python.Module, path: str, home: str, method: _Method) -> Iterator[Finding]:
    if module.syntax is None or not module.mentions(method.owner):
        return
    owners = [
        node
        for node, _ in module.statements
        if isinstance(node, ast.ClassDef) and node.name == method.owner and path == home
    ]
    for node in ast.walk(module.syntax):
        if isinstance(node, ast.Attribute) and node.attr == method.name:
            receiver = python.last_name(node.value)
            inside = any(o.lineno <= node.lineno <= (o.end_lineno or 0) for o in owners)
            # A base class or `__getattr__` may still give the method.
            certain = inside and receiver == "self" and b"__getattr__" not in module.content
            certain = certain and not any(owner.bases or owner.decorator_list for owner in owners)
            if certain or receiver in ("self", "cls", method.owner) or not method.has_bases:
                message = (
                    f"`{method.name}` is used here, but the pick removed it from `{method.owner}`."
                )
                severity = error_if(certain)
                yield finding(path, Problem("removed-symbol", severity, node.lineno, message, None))
                return

"""Which of the project's files a file depends on."""

from backport.git import Tree
from backport.source import cpp, python
from backport.source.files import reachable
from backport.source.headers import headers_of
from backport.source.modules import modules_of
from backport.source.python_uses import find_uses


def python_dependencies(tree: Tree, path: str) -> set[str]:
    """The project files that `path` imports, anywhere in it.

    `from pkg import name` and `pkg.name` give the file that defines the name, through
    re-exports.
    """
    module = python.load(tree, path)
    if module is None:
        return set()
    modules = modules_of(tree)
    answers = [modules.resolve(path, statement) for statement in module.imports]
    used = find_uses(module, modules.module_names(path, module))
    answers += [modules.follow(path, use) for use in used]
    return {answer.file for answer in answers if answer.file and not answer.is_absent} - {path}


def include_dependencies(tree: Tree, path: str) -> set[str]:
    """The project headers that `path` includes directly, in any `#if` branch."""
    headers = headers_of(tree)
    includes = cpp.load_or_empty(tree, path).includes
    return {header for include in includes for header in headers.resolve(path, include)}


def included_files(tree: Tree, path: str) -> set[str]:
    """The project headers that `path` includes, directly or through others."""
    return reachable(path, lambda includer: include_dependencies(tree, includer))

"""Which ops a tree has, and which compiled files and functions belong to each.

An op is named after a file that has a kernel, a registration or a function of tensors.

Some ops are plain Python, with no kernel. A module in an `ops` folder counts as one if it has an
autograd Function, or if its folder seems to have one module for each op (see `_holds_ops`).
"""

import posixpath
import re
from collections import defaultdict
from fnmatch import fnmatchcase
from functools import cache, cached_property

from backport.config.layout import LayoutConfig
from backport.git import Tree
from backport.source import cpp
from backport.source.cpp.registrations import Registration, registrations
from backport.source.index import index_of
from backport.source.kinds import PathFacts, facts_of, folder_of
from backport.source.names import by_key, contained_op, key, name_words, named_op
from backport.source.ops import python_kernels
from backport.source.ops.project import builds_for_torch, has_op
from backport.source.python.syntax import extension_calls
from backport.source.search import words_in

_NOT_SHIPPED = re.compile(r"(?:^|/)(?:(?:scripts|stubs?|benchmarks|examples)/|(?:tune|bench)_)")
_FEW_MODULES = 3


class TreeOps:
    def __init__(self, tree: Tree, config: LayoutConfig) -> None:
        self.tree = tree
        self.config = config
        self.holds_ops = cache(self._holds_ops)
        self.owner_of = cache(self._find_owner)
        self._exports = cache(self._read_exports)
        self._functions = cache(self._read_functions)

    def compiled_op(self, name: str) -> str | None:
        """The op of a compiled function that Python calls."""
        ops = self._native_ops
        return named_op(name, ops) or self.owner_of(name) or contained_op(name, ops)

    def text(self, path: str) -> str:
        return (self.tree.read(path) or b"").decode(errors="replace")

    def ops_of_native(self, facts: PathFacts) -> frozenset[str]:
        if facts.folder.is_foreign or not facts.name:
            return as_set(self._op_of_folder(facts))
        if op := self._native_ops.get(key(facts.name)):
            return frozenset({op})
        if implemented := self._implemented_ops.get(key(facts.name)):
            return implemented
        return as_set(self._op_of_folder(facts) or contained_op(facts.name, self._native_ops))

    def _op_of_folder(self, facts: PathFacts) -> str | None:
        folders = () if facts.folder.is_foreign else reversed(facts.path.split("/")[1:-1])
        return next(filter(None, (self._native_ops.get(key(name)) for name in folders)), None)

    def called_ops(self, path: str) -> frozenset[str]:
        calls = extension_calls(self.text(path)) if self._native_ops else ()
        return frozenset(filter(None, map(self.compiled_op, calls)))

    def _holds_ops(self, folder: str) -> bool:
        """Whether a folder has a module for each op, and not layers that call many kernels."""
        if not folder_of(folder).has_ops:
            return False
        modules = [
            (path, facts.name)
            for path, facts in self.modules.items()
            if facts.name and posixpath.dirname(path) == folder
        ]
        with_kernels = sum(
            path in self.kernel_modules or key(name) in self._native_ops for path, name in modules
        )
        others = len(modules) - with_kernels
        is_all_python = not (self._native_ops or self.kernel_modules)
        is_inner = not (folder == "ops" or folder.endswith(("/ops", "_ops")))
        if is_inner:
            return is_all_python
        return is_all_python or others <= max(_FEW_MODULES, 2 * with_kernels)

    def is_kernel_code(self, facts: PathFacts) -> bool:
        is_accelerator = facts.device not in (None, "cpu")
        return facts.folder.has_kernels or is_accelerator or self._is_torch_extension

    def _read_functions(self, path: str) -> set[str]:
        """Name the functions that a C++ file defines outside classes."""
        found = index_of(self.tree).native.definitions(path)
        names = {each.name for each in found if each.kind == "function" and not each.owner}
        return {name for name in names if name.isidentifier() and not name.isupper()}

    def _registrations(self, path: str) -> list[Registration]:
        return registrations(cpp.load_or_empty(self.tree, path))

    @cached_property
    def _is_torch_extension(self) -> bool:
        """Whether C++ anywhere counts, as it does unless the kernels have a folder of their own."""
        if any(
            f.is_native and f.folder.has_kernels and not f.folder.is_foreign
            for f in self._facts.values()
        ):
            return False
        return builds_for_torch(self.tree)

    @cached_property
    def _facts(self) -> dict[str, PathFacts]:
        return {path: facts_of(path) for path in self.tree.files}

    @cached_property
    def modules(self) -> dict[str, PathFacts]:
        """The Python files of the ops folders."""
        return {p: f for p, f in self._facts.items() if f.kind == "python" and f.folder.has_ops}

    @cached_property
    def _native_sources(self) -> list[str]:
        return [
            path
            for path, facts in self._facts.items()
            if facts.kind == "source" and not facts.folder.is_foreign and self.is_kernel_code(facts)
        ]

    @cached_property
    def sources(self) -> dict[str, list[str]]:
        """The compiled files that have an op's name, by the name's key."""
        files = [self._facts[path] for path in self._native_sources]
        # Beside an `ops` folder, a project's other C++ (its image decoders, say) holds no ops.
        in_ops = [facts for facts in files if facts.name and facts.folder.has_ops]
        if 4 * len(in_ops) >= len(files):
            files = in_ops
        sources = defaultdict(list)
        for facts in files:
            is_library = not _NOT_SHIPPED.search(facts.path)
            if facts.name and is_library and not matching(self.config.ops, facts.path):
                sources[key(facts.name)].append(facts.path)
        # Beside real kernels, a file without any is a helper, such as a logger.
        with_ops = {name for name, paths in sources.items() if self._may_be_op(name, paths)}
        return {name: paths for name, paths in sources.items() if name in with_ops or not with_ops}

    def _may_be_op(self, name: str, paths: list[str]) -> bool:
        files = [self._facts[path] for path in paths]
        if name in self.module_names or any(facts.has_op_folder for facts in files):
            return True
        if len({facts.device for facts in files}) > 1:
            return True
        # A file without functions makes its code from a header or a macro.
        return any(has_op(text) or "{" not in text for text in map(self.text, paths))

    @cached_property
    def kernel_modules(self) -> dict[str, set[str]]:
        """The Python files that have kernels, with the names of their ops."""
        found = {
            path: set(python_kernels.ops_of_kernels(path, self.text(path)).values())
            for path in python_kernels.kernel_modules(self.tree)
            if not matching(self.config.ops, path)
        }
        return {path: ops for path, ops in found.items() if ops}

    @cached_property
    def _implemented_ops(self) -> dict[str, frozenset[str]]:
        """For each name with just one kernel file, the other ops whose dispatchers it serves."""
        single = {
            name: paths[0]
            for name, paths in self.sources.items()
            if len(paths) == 1 and self._facts[paths[0]].device and name not in self.module_names
        }
        dispatchers = {
            path: name
            for name, paths in self.sources.items()
            for path in paths
            if not self._facts[path].device and len(paths) > 1
        }
        implemented = {}
        for name, path in single.items() if dispatchers else ():
            owners = {
                dispatchers[other]
                for each in self._registrations(path)
                if each.kind == "macro"
                for other in self._sources_with(each.name)
                if other in dispatchers and each.name in self._functions(other)
            }
            if owners:
                implemented[name] = frozenset(map(self._spelling, owners))
        return implemented

    def _spelling(self, op_key: str) -> str:
        """Python's spelling of an op's name where it has one, since users know that."""
        return self.module_names.get(op_key) or self._facts[self.sources[op_key][0]].name or ""

    @cached_property
    def module_names(self) -> dict[str, str]:
        return by_key(facts.name for facts in self.modules.values() if facts.name)

    @cached_property
    def _native_ops(self) -> dict[str, str]:
        names = (name for name in self.sources if name not in self._implemented_ops)
        return {name: self._spelling(name) for name in names} | by_key(self.config.ops)

    @cached_property
    def ops(self) -> dict[str, str]:
        """Every op by its key: the compiled ones, and those written in Python alone."""
        pure = [
            facts.name
            for path, facts in self.modules.items()
            if facts.name and key(facts.name) not in self._native_ops
            if not path.rpartition("/")[2].startswith("_") and not facts.folder.is_foreign
            if self.holds_ops(posixpath.dirname(path))
            or python_kernels.has_autograd_function(self.text(path))
            if not matching(self.config.ops, path) and not self.called_ops(path)
        ]
        with_kernels = sorted(name for names in self.kernel_modules.values() for name in names)
        return by_key([*pure, *with_kernels]) | self._native_ops

    def _find_owner(self, name: str) -> str | None:
        """The op of a function that the sources of just one op define or register."""
        exports = (self._exports(path).get(name) for path in reversed(self._sources_with(name)))
        function = next(filter(None, exports), None)
        if function:
            op = self._sole_op(name) or named_op(function, self._native_ops)
            return op or self._sole_op(function)
        # A one-word helper such as `launch` or `forward` says nothing of the op that mentions it.
        return self._sole_op(name) if len(name_words(name)) > 1 else None

    def _sole_op(self, name: str) -> str | None:
        ops = {
            op
            for path in self._sources_with(name)
            if name in self._functions(path) or name in self._exports(path)
            for op in matching(self.config.ops, path) or self.ops_of_native(self._facts[path])
        }
        return min(ops) if len(ops) == 1 else None

    def _read_exports(self, path: str) -> dict[str, str]:
        """Return the names that a file registers, each with its function if it has one."""
        exports: dict[str, str] = {}
        for entry in self._registrations(path):
            if entry.kind in ("pybind", "schema", "kernel"):
                name = entry.name.partition(".")[0]
                exports[name] = exports.get(name) or entry.function
        return exports

    def _sources_with(self, word: str) -> list[str]:
        return self._sources_by_word.get(word.encode(), [])

    @cached_property
    def _sources_by_word(self) -> dict[bytes, list[str]]:
        """Listing a file's words is far quicker than parsing it."""
        found = defaultdict(list)
        for path in self._native_sources:
            for word in words_in(self.tree.read(path) or b""):
                found[word].append(path)
        return found


def matching(patterns: dict[str, list[str]], path: str) -> frozenset[str]:
    return frozenset(
        name
        for name, globs in patterns.items()
        if any(_glob_matches(glob.removeprefix("./"), path) for glob in globs)
    )


def _glob_matches(glob: str, path: str) -> bool:
    """Match a path. `*` crosses folders, `**/` may be empty, and a folder matches its files."""
    spellings = (glob, glob.replace("**/", ""), glob.rstrip("/") + "/*")
    return any(fnmatchcase(path, spelling) for spelling in spellings)


def as_set(name: str | None) -> frozenset[str]:
    return frozenset({name}) if name else frozenset()

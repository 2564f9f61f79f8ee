"""Which files include or import a file, directly or through others."""

import os
import posixpath
import re
from collections import defaultdict
from functools import cached_property

from backport.errors import GitError
from backport.layout.paths import NATIVE_SUFFIXES, facts_of
from backport.layout.roles import Layout
from backport.layout.symbols import IDENTIFIER, included_name

_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+[\w.]+[ \t]+)?import[ \t]+(?:\([^)]*\)|.*)", re.M)


class Users:
    """Matches by name alone, so a doubtful file counts as a user."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def includers(self, path: str) -> set[str]:
        found = {path}
        queue = [path]
        while queue:
            header = queue.pop()
            for includer, name in self._includes.get(posixpath.basename(header), ()):
                if includer not in found and self._means(includer, name, header):
                    found.add(includer)
                    queue.append(includer)
        return found - {path}

    def importers(self, path: str) -> set[str]:
        """The wrappers that import a helper module, directly or through other helpers."""
        found = {path}
        queue = [path]
        while queue:
            name = queue.pop().removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
            for importer in self._imports.get(name, set()) - found:
                found.add(importer)
                if not self.layout.role(importer).ops and not importer.endswith("__init__.py"):
                    queue.append(importer)
        return found - {path}

    def _means(self, includer: str, name: str, header: str) -> bool:
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), name))
        if beside != includer and beside in self.layout.tree.files:
            return beside == header
        return f"/{header}".endswith("/" + posixpath.normpath(name).replace("../", ""))

    @cached_property
    def _includes(self) -> dict[str, list[tuple[str, str]]]:
        """Each includer with the name that it wrote, by the last part of that name."""
        tree = self.layout.tree
        flags = ["-z", "-I", "-E", "--full-name", "--no-color", "--no-line-number", "--no-column"]
        done = tree.repo.attempt(
            "grep",
            *flags,
            "--no-recurse-submodules",
            "-e",
            "#[[:space:]]*include",
            tree.id,
            "--",
            *(f":(top)*{suffix}" for suffix in NATIVE_SUFFIXES),
        )
        if done.code > 1:
            raise GitError(f"`git grep` failed: {done.err}")
        includes = defaultdict(list)
        for where, line in re.findall(r"([^\0]*)\0(.*)\n", os.fsdecode(done.out)):
            if name := included_name(line.removeprefix("\ufeff")):
                includes[posixpath.basename(name)].append((where.partition(":")[2], name))
        return includes

    @cached_property
    def _imports(self) -> dict[str, set[str]]:
        """The wrappers, by each word of their import statements."""
        imports = defaultdict(set)
        for path in self.layout.tree.files:
            if facts_of(path).sort == "python" and self.layout.role(path).kind == "wrapper":
                for word in IDENTIFIER.findall(" ".join(_IMPORT.findall(self.layout.text(path)))):
                    imports[word].add(path)
        return imports

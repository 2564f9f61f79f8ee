"""Which files include or import a file, directly or through others."""

import posixpath
import re
from collections import defaultdict
from functools import cached_property

from backport.source.file_types import CPP_LIKE_SUFFIXES, is_native
from backport.source.files import beside, reachable
from backport.source.ops.paths import facts_of
from backport.source.ops.roles import Layout
from backport.source.ops.symbols import IDENTIFIER
from backport.source.search import matches_in

_INCLUDE = '#[[:space:]]*include[[:space:]]*[<"][^>"]+'
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+[\w.]+[ \t]+)?import[ \t]+(?:\([^)]*\)|.*)", re.M)


class Users:
    """Finds a file's users by name alone, so a file that may use it counts too."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def includers(self, path: str) -> set[str]:
        if facts_of(path).kind in ("python", "build"):  # So that these need no search.
            return set()
        return reachable(path, self._direct_includers)

    def importers(self, path: str) -> set[str]:
        """The wrappers that import a helper module, directly or through other helpers."""

        def direct_importers(module: str) -> set[str]:
            if module != path and (self.layout.role(module).ops or module.endswith("__init__.py")):
                return set()
            name = module.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
            return self._imports.get(name, set())

        return reachable(path, direct_importers)

    def _direct_includers(self, header: str) -> list[str]:
        includes = self._includes.get(posixpath.basename(header), ())
        return [includer for includer, name in includes if self._may_mean(includer, name, header)]

    def _may_mean(self, includer: str, name: str, header: str) -> bool:
        path = beside(includer, name)
        if path != includer and path in self.layout.tree.files:
            return path == header
        return f"/{header}".endswith("/" + posixpath.normpath(name).replace("../", ""))

    @cached_property
    def _includes(self) -> dict[str, list[tuple[str, str]]]:
        """Each includer with the name that it wrote, by the last part of that name."""
        tree = self.layout.tree
        includes = defaultdict(list)
        names = {posixpath.basename(path) for path in tree.files if not is_native(path)}
        endings = set(CPP_LIKE_SUFFIXES)
        while endings:
            for path, text in matches_in(tree, _INCLUDE, sorted(endings)):
                name = re.split('[<"]', text)[1]
                includes[posixpath.basename(name)].append((path, name))
            # An included file may have any suffix, and may include others.
            endings = names & includes.keys()
            names -= endings
        return includes

    @cached_property
    def _imports(self) -> dict[str, set[str]]:
        """The wrappers, by each word of their import statements."""
        imports = defaultdict(set)
        for path in self.layout.tree.files:
            if facts_of(path).kind == "python" and self.layout.role(path).kind == "wrapper":
                for word in IDENTIFIER.findall(" ".join(_IMPORT.findall(self.layout.text(path)))):
                    imports[word].add(path)
        return imports

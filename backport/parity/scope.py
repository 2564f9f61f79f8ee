"""What a change affects on one side: its ops, the tests to run and the code to watch."""

import fnmatch
import re
from functools import cache, cached_property

from backport.build.recipe import import_roots
from backport.config import Config
from backport.git import Repo
from backport.git.diff import diff
from backport.source.file_types import CODE_SUFFIXES, is_native
from backport.source.graph import python_dependencies
from backport.source.ops.changes import Touched, touched
from backport.source.ops.paths import facts_of
from backport.source.ops.roles import Layout
from backport.source.search import matches_in

_TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_NAMESPACE = r"(torch\.ops\.|TORCH_LIBRARY[A-Z_]*\( *|Library\( *[\"'])WORD|[\"']WORD::"
_NAMED_NAMESPACE = r"(NAMESPACE|namespace|_ns|_NS) *= *[\"']WORD"
_TORCH_NAMESPACES = {
    *("aten", "prim", "prims", "profiler", "quantized", "inductor", "higher_order", "mkldnn"),
    *("c10d", "_c10d_functional", "c10d_functional", "onnx", "load_library", "at", "c10", "std"),
}
_NOT_PACKAGES = {"setup", "conftest", "noxfile", "docs"}


class Scope:
    """`changes` are the commit pairs that make up the change, and `commit` holds all of them."""

    def __init__(
        self,
        repo: Repo,
        changes: list[tuple[str, str]],
        commit: str,
        config: Config,
        all_tests: bool = False,
    ) -> None:
        self._changes, self._config, self._all_tests = changes, config, all_tests
        self.tree = repo.tree(commit)
        self.layout = Layout(self.tree, config.layout)
        self.files = [file for old, new in changes for file in diff(repo, old, new)]
        self.changed = list(dict.fromkeys(file.path for file in self.files))
        self._dependencies = cache(lambda path: python_dependencies(self.tree, path))

    @cached_property
    def touched(self) -> Touched:
        merged = Touched()
        for old, new in self._changes:
            part = touched(self.tree.repo, old, new, self._config.layout)
            merged.devices |= part.devices
            for op, devices in part.ops.items():
                merged.ops.setdefault(op, set()).update(devices)
        return merged

    @cached_property
    def code(self) -> list[str]:
        """The changed files that can alter what the project computes."""
        kinds = {path: self.layout.role(path).kind for path in self.changed}
        return [
            path
            for path, kind in kinds.items()
            if kind not in ("test", "docs")
            and not path.startswith(".")
            and (kind != "other" or is_native(path) or path.endswith(".py") or self._ships(path))
        ]

    def _ships(self, path: str) -> bool:
        entry = self.tree.entry(path)
        is_submodule = entry is not None and entry.kind == "commit"
        return is_submodule or bool({*path.split("/")[:-1][:2]} & {*self.packages})

    @cached_property
    def changed_lines(self) -> dict[str, list[int]]:
        """The added lines of each changed source file that is not a test."""
        return {
            file.path: [h.new_start + n for h in file.hunks for n in range(len(h.added))]
            for file in self.files
            if file.new and file.new.is_file and file.path in self.code
        }

    @cached_property
    def watched(self) -> list[str]:
        """The Python files whose public calls are recorded."""
        of_ops = (path for op in self.touched.ops for path in self.layout.files(op))
        wrappers = {path for path in of_ops if self.layout.role(path).kind == "wrapper"}
        changed = {path for path in self.code if self.layout.role(path).kind != "build"}
        if self._reaches_every_op:
            wrappers |= {p for p in self.tree.files if self.layout.role(p).kind == "wrapper"}
        return sorted(p for p in wrappers | changed if p.endswith(".py") and p in self.tree)

    @cached_property
    def _reaches_every_op(self) -> bool:
        """Native code, data or build rules changed, and the op map cannot say for which op."""
        unplaced = (p for p in self.code if not p.endswith(".py") or self._is_build_rule(p))
        return not self.touched.ops and any(unplaced)

    def _is_build_rule(self, path: str) -> bool:
        return self.layout.role(path).kind == "build"

    @cached_property
    def tests(self) -> list[str]:
        every = [path for path in self.tree.files if _TEST_FILE.fullmatch(path)]
        globs = self._config.parity.tests
        chosen = {p for p in self.tree.files if any(fnmatch.fnmatch(p, g) for g in globs)}
        if self._all_tests:
            return sorted({*every, *chosen})
        mapped = {path for op in self.touched.ops for path in self.layout.files(op)}
        affected = {*self.changed, *self.watched}
        fixtures = tuple(
            path.removesuffix("conftest.py")
            for path in self.changed
            if path.endswith("conftest.py")
        )
        for test in every:
            if test in mapped or test.startswith(fixtures) or self._imports_any(test, affected):
                chosen.add(test)
        has_native_change = any(not path.endswith(".py") for path in self.code)
        return sorted(chosen or (every if has_native_change else ()))

    def _imports_any(self, test: str, paths: set[str]) -> bool:
        seen, pending = {test}, [test]
        while pending and not seen & paths:
            path = pending.pop()
            new = self._dependencies(path) - seen
            seen |= new
            # A package's __init__ imports everything; the graph already follows what is used.
            pending += [found for found in new if not self._only_gathers(found)]
        return bool(seen & paths)

    def _only_gathers(self, path: str) -> bool:
        if not path.endswith("__init__.py"):
            return False
        return not re.search(rb"(?m)^(def|class) ", self.tree.read(path) or b"")

    @cached_property
    def packages(self) -> list[str]:
        """The top-level names that must be imported from the worktree."""
        names = set()
        for root in import_roots(self.tree):
            folder = "" if root == "." else f"{root}/"
            for name in self.tree.listdir(folder):
                path = folder + name if name.endswith(".py") else f"{folder}{name}/__init__.py"
                if path in self.tree and self.layout.role(path).kind != "test":
                    names.add(name.removesuffix(".py"))
        return sorted(names - _NOT_PACKAGES)

    @cached_property
    def namespaces(self) -> list[str]:
        """The namespaces of `torch.ops` that the project defines or calls."""
        pattern = f"{_NAMESPACE}|{_NAMED_NAMESPACE}".replace("WORD", "[A-Za-z0-9_]+")
        found = {
            re.findall(r"\w+", text.partition("::")[0])[-1]
            for path, text in matches_in(self.tree, pattern, CODE_SUFFIXES)
            if facts_of(path).kind != "test"
        }
        return sorted(found - _TORCH_NAMESPACES)

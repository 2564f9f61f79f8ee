"""Which of a project's test files may run, and which tests in them."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from backport.config.verify import ParityConfig
from backport.git import Tree

_TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_BENCHMARK = re.compile(
    r"(?i)(^|/)((micro)?bench(es|marks?|marking)?|perf|performance)/"
    r"|(^|[/_])(bench|benchmarks?|perf)(_[^/]*)?\.py$"
)


class Pattern:
    """A glob of files or folders, which `::` and a glob of tests may follow, as in pytest."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        file, _, self.test = self.text.partition("::")
        self.file = file.removeprefix("./").rstrip("/")

    def has_file(self, path: str) -> bool:
        return any(fnmatchcase(path, glob) for glob in (self.file, f"{self.file}/*"))

    def node_ids(self, path: str) -> list[str]:
        """List globs for its tests in a file. A test's brackets hold parameters, not a set."""
        test = f"{_literal(path)}::{_literal(self.test) or '*'}"
        return [test, f"{test}[[]*", f"{test}::*"] if self.test else [test, _literal(path)]


class Selection:
    def __init__(self, tree: Tree, config: ParityConfig) -> None:
        self._tree = tree
        self._always, self._only, self._excluded = (
            [Pattern(text) for text in texts]
            for texts in (config.tests, config.only_tests, config.exclude_tests)
        )

    @property
    def is_narrowed(self) -> bool:
        return bool(self._only)

    def candidates(self) -> list[str]:
        """List the test files. A benchmark is one only if the user names it without a wildcard."""
        named = {pattern.file for pattern in self._only}
        return [
            path
            for path in self._tree.files
            if path in named or (_TEST_FILE.fullmatch(path) and not _BENCHMARK.search(path))
        ]

    def always(self) -> set[str]:
        globs = [pattern.file for pattern in self._always]
        return {path for path in self._tree.files if any(fnmatchcase(path, g) for g in globs)}

    def allows(self, path: str) -> bool:
        if any(pattern.has_file(path) and not pattern.test for pattern in self._excluded):
            return False
        return not self._only or any(pattern.has_file(path) for pattern in self._only)

    def selected(self, files: Iterable[str]) -> list[str]:
        """List globs of the node ids that may run. With none, all may."""
        return _node_ids(self._only, files) if any(each.test for each in self._only) else []

    def deselected(self, files: Iterable[str]) -> list[str]:
        return _node_ids(self._excluded, files)

    def notes(self) -> Iterator[str]:
        """Tell the reviewer what the user left out, and the user which patterns have no effect."""
        if self._only:
            yield f"Only tests that match {_quoted(self._only)} were run."
        if self._excluded:
            yield f"Tests that match {_quoted(self._excluded)} were left out."
        files = [path for path in self._tree.files if path.endswith(".py")]
        patterns = (*self._always, *self._only, *self._excluded)
        if unused := [pattern for pattern in patterns if not any(map(pattern.has_file, files))]:
            yield f"No test file matches {_quoted(unused)}. Paths start at the top of the project."


def _node_ids(patterns: list[Pattern], files: Iterable[str]) -> list[str]:
    return [
        glob
        for path in files
        for pattern in patterns
        if pattern.has_file(path)
        for glob in pattern.node_ids(path)
    ]


def _literal(text: str) -> str:
    return text.replace("[", "[[]")


def _quoted(patterns: list[Pattern]) -> str:
    return ", ".join(f"`{pattern.text}`" for pattern in patterns)

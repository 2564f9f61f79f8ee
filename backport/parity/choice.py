"""Chooses the tests that a run starts with.

A short suite runs whole. In a long one, the run starts with the tests that ran the changed code
last time, and with those that name it or its nearest callers. Names are only hints: the run shows
what was reached, and `widening.py` tries the other tests if something was not.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from backport.config.verify import ParityConfig
from backport.model import Part
from backport.parity.selection import Selection
from backport.parity.test_map import MappedFile
from backport.source.changed import changed_names
from backport.source.definition import Definition
from backport.source.files import stem
from backport.source.impact.change import Impact
from backport.source.index import definitions_in, definitions_named
from backport.source.kinds import CODE_SUFFIXES, facts_of, is_python
from backport.source.names import word_for
from backport.source.ops.roles import Layout
from backport.source.search import files_by_word, files_with, words_in

SHORT_SUITE = 150
"""The most test functions in a suite that runs whole."""
LONG_FILE = 50
"""In a file with more test functions, only those that name the code run."""
MOST_FILES = 20
"""A name that more files of the library have is no hint. No more test files are taken by name."""
_MOST_STEPS = 5
_QUICK_SECONDS = 5
_TEST_FUNCTION = re.compile(rb"(?m)^\s*(?:async )?def test")


class Wishes(Struct, frozen=True):
    """What decides the choice, beside the change and the config."""

    all_tests: bool = False
    callers: Sequence[Part] = ()
    known: Mapping[str, MappedFile] = {}
    found: Mapping[str, list[str]] = {}
    """The tests that were seen to reach the change, by file."""


class _Step(Struct, frozen=True):
    """The code that is equally many calls away from the change."""

    words: set[str]
    modules: set[str]
    tests: list[str]


class TestChoice:
    __test__ = False

    def __init__(
        self, impacts: Sequence[Impact], layout: Layout, config: ParityConfig, wishes: Wishes
    ) -> None:
        self._impacts, self._layout, self._wishes = impacts, layout, wishes
        self._tree = layout.tree
        self.selection = Selection(self._tree, config)
        self._changed = {path for each in impacts for path in each.files}
        parts = (part for each in impacts for part in each.parts if "ran" in part.needs)
        self._parts = [*parts, *wishes.callers]

    @cached_property
    def files(self) -> list[str]:
        """The test files to run, the likeliest first."""
        if self._wishes.all_tests:
            return list(dict.fromkeys([*self.likely, *self._allowed]))
        has_code = any(facts_of(path).kind not in ("test", "docs") for path in self._changed)
        if has_code and self._is_short:
            others = (path for path in self._allowed if not self._is_slow_and_unrelated(path))
            return list(dict.fromkeys([*self.likely, *others]))
        return self.likely

    @cached_property
    def likely(self) -> list[str]:
        """The files that are expected to reach the change."""
        if self._wishes.all_tests:
            return sorted({*self._allowed, *filter(self.selection.allows, self.selection.always())})
        every = [*self._seen, *self._changed_tests, *self._named, *self._whole]
        chosen = [path for path in dict.fromkeys(every) if self.selection.allows(path)]
        # With `--test`, the user knows of a test that we did not find.
        return chosen or (self._allowed if self.selection.is_narrowed else [])

    @cached_property
    def narrowed(self) -> dict[str, list[str]]:
        """The long files of which only some tests run, with the names of those."""
        if self._wishes.all_tests or self.selection.is_narrowed or self._is_short:
            return {}
        long = (p for p in self.likely if p not in self._whole and self._count(p) > LONG_FILE)
        return {path: names for path in long if (names := self._tests_in(path))}

    @cached_property
    def left_out(self) -> list[str]:
        """The files of which no test runs, or only some. The likeliest come first."""
        named = [path for steps in self._walks for step in steps for path in step.tests]
        rest = sorted(self._allowed, key=self._count)
        files = dict.fromkeys([*self.narrowed, *named, *rest])
        return [path for path in files if path in self.narrowed or path not in self.files]

    @cached_property
    def modules(self) -> set[str]:
        """The library's modules that lie between the change and the tests that name it."""
        return {path for step in self._near_steps for path in step.modules}

    @cached_property
    def words(self) -> set[str]:
        """The names of the changed code, and of its callers."""
        return {word for steps in self._walks for step in steps for word in step.words}

    def _is_unrelated(self, path: str) -> bool:
        """Whether the map shows that a test file runs nothing that the pick changes."""
        known = self._wishes.known.get(path)
        is_mapped = known and self._edits_only_functions and path not in self._seen
        return bool(known and is_mapped and known.is_current(self._impacts[0].before))

    def _is_slow_and_unrelated(self, path: str) -> bool:
        return self._is_unrelated(path) and self._wishes.known[path].seconds > _QUICK_SECONDS

    @cached_property
    def _edits_only_functions(self) -> bool:
        """A trace shows only Python's functions. And a new one may replace what a test ran."""
        before = self._impacts[0].before
        parts = (part for each in self._impacts for part in each.parts if "built" in part.needs)
        return all(
            is_python(part.path)
            and {
                d.kind
                for d in definitions_named(part.path, before.read(part.path) or b"", part.name)
            }
            == {"function"}
            for part in parts
            if facts_of(part.path).kind != "test"
        )

    @cached_property
    def _candidates(self) -> set[str]:
        return set(self.selection.candidates())

    @cached_property
    def _allowed(self) -> list[str]:
        return sorted(filter(self.selection.allows, self._candidates))

    @cached_property
    def _is_short(self) -> bool:
        every = self._candidates
        return len(every) <= SHORT_SUITE and sum(map(self._count, every)) <= SHORT_SUITE

    def _count(self, path: str) -> int:
        return len(_TEST_FUNCTION.findall(self._tree.read(path) or b""))

    @cached_property
    def _seen(self) -> dict[str, list[str]]:
        """The tests that have been seen to run a part, by file."""
        keys = {part.key for part in self._parts}
        if any(not is_python(part.path) for part in self._parts):
            keys |= {kernel_key(word) for word in self.words}
        known = {
            path: [name for name, ran in file.tests.items() if not keys.isdisjoint(ran)]
            for path, file in self._wishes.known.items()
        }
        seen = {path: names for path, names in known.items() if names} | dict(self._wishes.found)
        return {path: names for path, names in seen.items() if path in self._allowed}

    @cached_property
    def _changed_tests(self) -> list[str]:
        return [path for path in self._allowed if path in self._changed]

    @cached_property
    def _whole(self) -> list[str]:
        """The files that the config names, that are a touched op's, or whose helpers change."""
        ops = {op for each in self._impacts for op in each.touched.ops}
        chosen = {path for op in ops for path in self._layout.files(op)}
        helpers = [
            p for p in self._changed if facts_of(p).kind == "test" and p not in self._allowed
        ]
        folders = tuple(p.removesuffix("conftest.py") for p in helpers if stem(p) == "conftest")
        chosen |= set(files_with(self._tree, map(stem, helpers), [".py"]) if helpers else ())
        own = (path for path in self._allowed if path in chosen or path.startswith(folders))
        return [*own, *sorted(self.selection.always())]

    @cached_property
    def _named(self) -> list[str]:
        files = dict.fromkeys(path for step in self._near_steps for path in step.tests)
        return list(files)[:MOST_FILES]

    @cached_property
    def _near_steps(self) -> list[_Step]:
        """Each part's steps up to the first that a test names, and one more. Nearest first."""
        near = []
        for steps in self._walks:
            first = next((place for place, step in enumerate(steps) if step.tests), len(steps))
            near += [(place - first, step) for place, step in enumerate(steps[: first + 2])]
        return [step for _, step in sorted(near, key=lambda each: each[0])]

    @cached_property
    def _walks(self) -> list[list[_Step]]:
        by_file: dict[str, list[Part]] = {}
        for part in self._parts:
            by_file.setdefault(part.path, []).append(part)
        return list(map(self._walk_from, by_file.values()))

    def _walk_from(self, parts: list[Part]) -> list[_Step]:
        words = {word_for(part.name) or stem(part.path) for part in parts}
        if len(words) > 1 and not is_python(parts[0].path):
            # A C++ file may declare a name such as `None`, which tests use for another thing.
            holders = files_by_word(self._tree, words, CODE_SUFFIXES)
            words = {word for word in words if len(holders[word]) <= MOST_FILES} or words
        steps = list(self._steps_from(words - {"__all__", "__init__"}))
        # A kernel's helper may be too many calls away from any test.
        ops = {op for part in parts for op in part.ops}
        if ops and not any(step.tests for step in steps):
            steps.append(next(self._steps_from(ops)))
        return steps

    def _steps_from(self, words: set[str]) -> Iterator[_Step]:
        """Go from some names to those of their callers, and so on."""
        seen: set[str] = set()
        modules: set[str] = set()
        for _ in range(_MOST_STEPS):
            seen |= words
            holders = files_with(self._tree, words, CODE_SUFFIXES) if words else []
            yield _Step(words, modules, [path for path in self._allowed if path in holders])
            # A fixture or a helper of the tests leads to them as a caller does.
            library = [path for path in holders if path not in self._candidates]
            library = [p for p in library if facts_of(p).is_code or facts_of(p).kind == "test"]
            if not library or len(library) > MOST_FILES:
                return
            users = [(path, each) for path in library for each in self._naming(path, words)]
            new = [(path, word_for(each.name)) for path, each in users]
            words = {word for _, word in new if word} - seen - {"__all__"}
            modules = {path for path, word in new if word in words and is_python(path)}
            modules = {path for path in modules if facts_of(path).is_code}

    def _naming(self, path: str, words: Iterable[str]) -> list[Definition]:
        wanted = {word.encode() for word in words}
        return [
            each
            for each in definitions_in(path, self._tree.read(path) or b"")
            if not wanted.isdisjoint(words_in(each.text.encode(errors="replace")))
        ]

    def _tests_in(self, path: str) -> list[str]:
        """Name the tests of a file that are changed, were seen, or name the code or its helper."""
        words = {word for step in self._near_steps if path in step.tests for word in step.words}
        names = {each.name for each in self._naming(path, words)}
        for impact in self._impacts:
            names |= (
                changed_names(impact.repo, impact.files[path]) if path in impact.files else set()
            )
        helpers = {name for name in names if name and "." not in name and not _is_test(name)}
        names |= {each.name for each in self._naming(path, helpers)}
        # A class's own helper or fixture may serve any of its tests.
        tests = {
            name if _is_test(name.rpartition(".")[2]) else name.partition(".")[0] for name in names
        }
        own = {name.replace(".", "::") for name in tests if _is_test(name)}
        return sorted(own.union(self._seen.get(path, ())))


def kernel_key(name: str) -> str:
    """How the map names a compiled function, such as `lib::nms@cpu`."""
    return f"kernel {name.partition('@')[0].rpartition('::')[2]}"


def _is_test(name: str) -> bool:
    return name.lower().startswith("test") or name.endswith(("Test", "Tests", "Tester"))

"""Finds the definitions that C-like code uses, through includes, prototypes and registrations.

It matches names and knows no types. So it may find too much, and should not find too little.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice, product

from msgspec import Struct

from backport.git import Tree
from backport.source import cpp
from backport.source.definitions.definition import GUESSED, Located, Uses
from backport.source.definitions.native import NativeDefinition, native_definitions, whole_file
from backport.source.devices import DEVICE_OF_WORD, torch_type
from backport.source.file_types import CPP_LIKE_SUFFIXES, is_unit
from backport.source.files import per_tree
from backport.source.headers import headers_of
from backport.source.ops.names import devices_in
from backport.source.ops.paths import facts_of
from backport.source.search import files_with

_FIRST_MACRO_ARGUMENT = re.compile(r"\b[A-Z\d_]*(?:DISPATCH|CALL)[A-Z\d_]*\s*\(\s*(\w+)\s*[,)]")
_PASTED = re.compile(r"\w+(?:\s*##\s*\w+)+")
_BUILT_IN = re.compile(
    r"void|bool|char|short|int|long|float|double|half|unsigned|const|true|false|u?int\d+_t"
    r"|size_t|std|at|c10|torch"
)
_MOST_INCLUDERS = 8
_TEMPLATE_SUFFIXES = (".in", ".src")


class Compilation(Struct, frozen=True):
    """The files whose includes are visible, and the device that the code runs on."""

    roots: tuple[str, ...]
    device: str | None = None


class VisibleCode:
    """All that one compilation can name."""

    def __init__(self, graph: "NativeGraph", roots: tuple[str, ...]) -> None:
        self.files = dict.fromkeys(path for root in roots for path in graph.included(root))
        self.matching = cache(lambda shape: list(filter(re.compile(shape).fullmatch, self.by_word)))
        self.by_word: dict[str, list[tuple[NativeDefinition, str]]] = defaultdict(list)
        self.unnamed: list[tuple[NativeDefinition, str]] = []
        self.operators: list[tuple[NativeDefinition, str]] = []
        for path in self.files:
            for each in graph.definitions(path):
                for word in each.words:
                    self.by_word[word].append((each, path))
                if each.is_implicit:
                    self.by_word[f"{each.owner}::"].append((each, path))
                elif each.is_operator:
                    self.operators.append((each, path))
                elif each.kind == "other":
                    self.unnamed.append((each, path))


class NativeGraph:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.scope = cache(lambda roots: VisibleCode(self, roots))
        self.includes = cache(self._includes)
        self.included = cache(self._included)
        self.whole_file = cache(self._whole_file)
        self._holders: dict[str, list[str]] = {}

    def definitions(self, path: str) -> list[NativeDefinition]:
        file = cpp.load(self.tree, path)
        return native_definitions(file) if file else []

    def definitions_with(self, path: str, word: str) -> list[NativeDefinition]:
        """List the definitions of a file whose code has a word."""
        file = cpp.load(self.tree, path)
        if not file or word.encode() not in file.content:
            return []
        return [
            each for each in native_definitions(file) if word in each.code and word in each.used
        ]

    def locate(self, definition: NativeDefinition, path: str, device: str | None = None) -> Located:
        """Place a definition in a compilation of its own file."""
        return Located(definition, path, Compilation((path,), device or facts_of(path).device))

    def with_includers(self, found: Located) -> Located:
        """Let a header's definition also see what the units that include it define."""
        assert isinstance(found.context, Compilation)
        if is_unit(found.path):
            return found
        named = self.holders(posixpath.basename(found.path))
        units = (path for path in named if is_unit(path) and found.path in self.included(path))
        context = Compilation((found.path, *islice(units, _MOST_INCLUDERS)), found.context.device)
        return Located(found.definition, found.path, context)

    def uses(self, users: Sequence[Located]) -> list[Uses]:
        """Find what each of them uses. Asking about many at once saves searches."""
        found = [self._visible_uses(user) for user in users]
        self.search(_searched(*each) for _, elsewhere in found for each in elsewhere.items())
        for user, (uses, elsewhere) in zip(users, found, strict=True):
            for word, owners in elsewhere.items():
                for each in self._linked(user, word, owners):
                    # Code for any device does not depend on how many devices have a kernel.
                    is_optional = each.definition.kind == "registration" and not _device_of(user)
                    uses[(GUESSED if is_optional and _device_of(each) else "") + _key(each)].append(
                        each
                    )
        return [{k: _without_prototypes(v) for k, v in uses.items() if v} for uses, _ in found]

    def surroundings(self, user: Located, uses: Uses) -> Uses:
        """Find what can affect some code without being named by it."""
        assert isinstance(user.context, Compilation)
        unnamed = self.scope(user.context.roots).unnamed
        found = {"": [Located(each, path, user.context) for each, path in unnamed]}
        for name, macros in uses.items():
            # Where a macro is undefined again, the order of all the file's lines matters.
            for each in macros:
                if each.definition.kind == "macro" and "undef" in each.definition.tokens:
                    found[f"#undef {name}"] = [
                        Located(self.whole_file(each.path), each.path, each.context)
                    ]
        return {key: all_ for key, all_ in found.items() if all_}

    def registered(self, name: str, device: str | None) -> list[Located]:
        """Find the entries that give Python a compiled function of this name."""
        return [
            self.locate(each, path, device)
            for path in self.holders(f'"{name}')
            if is_for_device(path, device)
            for each in self.definitions(path)
            if f'"{name}' in each.words and not _names_other_device(each.heading, device)
        ]

    def holders(self, word: str) -> list[str]:
        """List the files outside tests that contain a word."""
        self.search([word])
        return self._holders[word.lstrip('"')]

    def search(self, words: Iterable[str]) -> None:
        if new := {word.lstrip('"') for word in words} - self._holders.keys():
            paths = files_with(self.tree, new, CPP_LIKE_SUFFIXES)
            code = [path for path in paths if facts_of(path).is_native]
            files = {path: file for path in code if (file := cpp.load(self.tree, path))}
            for word in new:
                self._holders[word] = [p for p in files if word.encode() in files[p].content]

    def _includes(self, path: str) -> list[tuple[cpp.Include, list[str]]]:
        file = cpp.load(self.tree, path)
        return [(each, self._resolve(path, each)) for each in (file.includes if file else ())]

    def _included(self, root: str) -> list[str]:
        """List a file and all that it includes, directly or not."""
        files = [root]
        for path in files:
            files += [p for _, found in self.includes(path) for p in found if p not in files]
        return files

    def _resolve(self, path: str, include: cpp.Include) -> list[str]:
        """Find an included file, or else the template that the build makes it from."""
        headers = headers_of(self.tree)
        found = headers.resolve(path, include)
        for suffix in _TEMPLATE_SUFFIXES if include.quoted else ():
            found = found or headers.resolve(path, cpp.Include(include.name + suffix, True, 0))
        return found

    def _whole_file(self, path: str) -> NativeDefinition:
        file = cpp.load(self.tree, path) or cpp.parse(b"")
        return whole_file(file, posixpath.basename(path))

    def _visible_uses(self, user: Located) -> tuple[Uses, dict[str, set[str]]]:
        """Return what its compilation defines, and the words to look for in other units."""
        definition, context = user.definition, user.context
        assert isinstance(definition, NativeDefinition) and isinstance(context, Compilation)
        scope: VisibleCode = self.scope(context.roots)
        uses: Uses = defaultdict(list)
        elsewhere: dict[str, set[str]] = defaultdict(set)
        for each, path in _named_by(definition, scope):
            if each is not definition:
                located = Located(each, path, context)
                uses[_key(located)].append(located)
        for include, paths in self.includes(user.path) if definition.kind != "other" else ():
            if definition.has_line(include.line):
                uses[include.name] += [Located(self.whole_file(p), p, context) for p in paths]
        for found in uses.values():
            kinds = [each.definition.kind for each in found]
            if 0 < kinds.count("declaration") >= len(kinds) - kinds.count("declaration"):
                elsewhere[found[0].definition.own_name].add(found[0].definition.owner)
        # A dispatcher names itself to a macro, and each device registers under that name.
        for word in _FIRST_MACRO_ARGUMENT.findall(definition.code):
            if any(each.kind == "function" for each, _ in scope.by_word.get(word, ())):
                elsewhere[word].add("")
        if definition.own_name.startswith('"'):
            elsewhere[definition.own_name].add("")
        return uses, elsewhere

    def _linked(self, user: Located, word: str, owners: Collection[str]) -> Iterator[Located]:
        """Find the bodies and registrations of a name in other units."""
        assert isinstance(user.context, Compilation)
        device, visible = user.context.device, self.scope(user.context.roots).files
        is_dispatcher = not facts_of(user.path).device
        holders = self.holders(_searched(word, owners))
        others = [path for path in holders if is_unit(path) and path not in visible]
        for path in nearest_copies(others, user.path):
            is_foreign = not is_for_device(path, device)
            if is_foreign and (is_dispatcher or user.definition.kind == "registration"):
                continue
            for each in self.definitions(path):
                if each.own_name != word or each.owner not in owners or each.is_local:
                    continue
                if each.kind == "registration" and (
                    is_foreign or _names_other_device(each.heading, device)
                ):
                    continue
                if each.kind != "declaration":
                    yield self.locate(each, path, device)


native_graph = per_tree(NativeGraph)


def is_for_device(path: str, device: str | None) -> bool:
    """Whether a file may be part of a device's code."""
    own = facts_of(path).device
    return not (own and device) or own in (device, torch_type(device))


def _named_by(user: NativeDefinition, scope: VisibleCode) -> Iterator[tuple[NativeDefinition, str]]:
    words = user.used
    for word in sorted(words.keys() & scope.by_word.keys()):
        found = scope.by_word[word]
        is_defined = any(each.kind != "registration" for each, _ in found)
        for each, path in found:
            if _may_mean(user, word, words[word], each, is_defined):
                yield each, path
            if each.kind == "macro" and "##" in each.code:
                yield from (
                    pair for name in _pasted(each, user, scope) for pair in scope.by_word[name]
                )
    if user.kind == "type":
        yield from scope.by_word.get(f"{user.own_name}::", ())
    if user.own_name.startswith('"'):
        yield from scope.by_word.get(user.own_name, ())
    for operator, path in scope.operators:
        types = {
            word
            for word in operator.used
            if word in operator.head
            and any(d.kind == "type" for d, _ in scope.by_word.get(word, ()))
        }
        if user.own_name in types if types else operator.own_name in user.code:
            yield operator, path
    # A macro may make a name from its argument, as `DEFINE_KERNEL(add)` makes `add_kernel`.
    for word in sorted(words.keys() - scope.by_word.keys()):
        for part in {word.rpartition("_")[0], word.partition("_")[2]} & scope.by_word.keys():
            if not _is_common(part):
                yield from (pair for pair in scope.by_word[part] if pair[0].kind == "registration")


def _may_mean(
    user: NativeDefinition, word: str, marks: set[str], found: NativeDefinition, is_defined: bool
) -> bool:
    if found.kind == "macro":
        return True
    if found.is_operator:
        return False
    if found.kind == "registration":
        is_its_name = word == found.own_name or not is_defined
        return is_its_name and user.kind != "registration" and not _is_common(word)
    if found.owner:
        return bool(marks - {""} or user.owner or user.kind in ("type", "macro"))
    return not marks <= {".", "->"}


def _is_common(word: str) -> bool:
    return bool(_BUILT_IN.fullmatch(word)) or word.lower() in DEVICE_OF_WORD


def _pasted(macro: NativeDefinition, user: NativeDefinition, scope: VisibleCode) -> Iterator[str]:
    """Yield the visible names that a macro can paste together for one of its callers."""
    parameters = set(re.findall(r"\w+", macro.code.partition("define")[2].partition(")")[0]))
    calls = re.findall(rf"\b{macro.own_name}\s*\(([^;{{}}]{{0,200}})", user.code)
    arguments = set(re.findall(r"\w+", " ".join(calls)))
    for joined in _PASTED.findall(macro.code):
        parts = re.findall(r"\w+", joined)
        if user.kind != "macro" and sum(part in parameters for part in parts) <= 2:
            choices = (sorted(arguments) if part in parameters else [part] for part in parts)
            yield from filter(scope.by_word.__contains__, map("".join, product(*choices)))
        elif sum(len(part) for part in parts if part not in parameters) > 2:
            # The arguments come from further up, so any name of this shape may be meant.
            yield from scope.matching("".join(r"\w+" if p in parameters else p for p in parts))


def _names_other_device(heading: str, device: str | None) -> bool:
    named = devices_in(heading.partition(",")[2])
    return bool(device and named and named.isdisjoint({device, torch_type(device)}))


def nearest_copies(paths: Sequence[str], user: str) -> list[str]:
    """Of files with one name, keep the nearest. The others belong to another build."""
    closeness = {path: len(posixpath.commonpath([path, user])) for path in paths}
    best: dict[str, int] = defaultdict(int)
    for path, shared in closeness.items():
        best[posixpath.basename(path)] = max(best[posixpath.basename(path)], shared)
    return [path for path in paths if closeness[path] == best[posixpath.basename(path)]]


def _without_prototypes(found: list[Located]) -> list[Located]:
    """Drop each prototype that adds nothing to its body, such as a default or an attribute."""
    found = list(dict.fromkeys(found))
    if all(each.definition.kind in ("declaration", "registration") for each in found):
        return found
    return [
        each
        for each in found
        if each.definition.kind != "declaration"
        or not {"=", "__attribute__", "virtual"}.isdisjoint(each.definition.tokens)
    ]


def _searched(name: str, owners: Collection[str]) -> str:
    """Return a word that a file must have to define this. An operator's name is no word."""
    return name if name.lstrip('"').isidentifier() else min(owners) or "operator"


def _key(found: Located) -> str:
    """Name a use. Each device's registration is a use of its own."""
    definition = found.definition
    assert isinstance(definition, NativeDefinition) and isinstance(found.context, Compilation)
    if definition.kind != "registration":
        return definition.name
    devices = devices_in(definition.heading.partition(",")[2] or definition.head)
    return f"{definition.name} for {' '.join(sorted(devices))}"


def _device_of(found: Located) -> str | None:
    assert isinstance(found.context, Compilation)
    return found.context.device

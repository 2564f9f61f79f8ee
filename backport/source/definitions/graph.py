"""The definitions of one tree, in all languages."""

from collections.abc import Sequence

from backport.git import Tree
from backport.limits import LARGEST_PARSED
from backport.source import cpp, python
from backport.source.definitions.definition import Definition, Located, Uses
from backport.source.definitions.native import NativeDefinition, native_definitions
from backport.source.definitions.native_graph import NativeGraph
from backport.source.definitions.python import PythonDefinition, python_file
from backport.source.definitions.python_graph import PythonGraph, python_graph
from backport.source.file_types import file_type
from backport.source.ops.paths import TEMPLATE_SUFFIX


def is_python(path: str) -> bool:
    return path.endswith(".py")


def is_c_like(path: str) -> bool:
    return file_type(TEMPLATE_SUFFIX.sub("", path)).language in ("cpp", "cpp-like")


def is_readable(path: str, content: bytes) -> bool:
    if is_python(path):
        return python.parse(content).syntax is not None
    return is_c_like(path) and len(content) <= LARGEST_PARSED


def definitions_in(path: str, content: bytes) -> Sequence[Definition]:
    """List the definitions in a file's content. It has none if its language is unknown."""
    if is_python(path):
        return python_file(python.parse(content)).definitions
    return native_definitions(cpp.parse(content)) if is_c_like(path) else []


def definitions_named(path: str, content: bytes, name: str) -> Sequence[Definition]:
    """Find one name's definitions, which in Python may be imports or `self.name = ...`."""
    if is_python(path):
        return python_file(python.parse(content)).named(name)
    return [each for each in definitions_in(path, content) if each.name == name]


class Graph:
    def __init__(self, tree: Tree, undefined: frozenset[str] = frozenset()) -> None:
        """Code that needs one of the `undefined` macros is left out."""
        self.tree = tree
        self.python = PythonGraph(NativeGraph(tree, undefined)) if undefined else python_graph(tree)
        self.native = self.python.native

    def definitions(self, path: str, device: str | None = None) -> list[Located]:
        """List a file's definitions, as code that runs on `device`."""
        if is_python(path):
            found = self.python.file(path).definitions
            return [self.python.locate(each, path, device) for each in found]
        native = self.native.definitions(path) if is_c_like(path) else []
        return [self.native.locate(each, path, device) for each in native]

    def uses(self, users: Sequence[Located], *, strict: bool = False) -> dict[Located, Uses]:
        """Find what each uses. `strict` adds all that could affect it, such as a `#pragma`."""
        native = [each for each in users if isinstance(each.definition, NativeDefinition)]
        found = dict(zip(native, self.native.uses(native), strict=True))
        if strict:
            for each in native:
                found[each] |= self.native.surroundings(each, found[each])
        for each in users:
            if each not in found:
                is_read = isinstance(each.definition, PythonDefinition)
                found[each] = self.python.uses(each) if is_read else {}
        return found

"""Whether a project's native code is built against torch."""

import re

from backport.git import Tree
from backport.source.file_types import is_unit
from backport.source.ops.paths import facts_of
from backport.source.search import files_with

_BUILDS_FOR_TORCH = re.compile(rb"cpp_extension|find_package\(\s*Torch")
_LOADS = re.compile(rb"cpp_extension(\.| import (\([^)]*|.*)\b)load(_inline)?\b")


def builds_for_torch(tree: Tree) -> bool:
    """Whether its build files say so, or the library builds its sources on first use."""
    near_top = (path for path in tree.files if path.count("/") < 2)
    texts = [tree.read(path) or b"" for path in near_top if facts_of(path).kind == "build"]
    if any(map(_BUILDS_FOR_TORCH.search, texts)):
        return True
    # The search takes time, so it is left to projects that ask for torch and have sources.
    may_load = any(b"torch" in text for text in texts) and any(map(is_unit, tree.files))
    return may_load and loads_extensions(tree)


def loads_extensions(tree: Tree) -> bool:
    """Whether the library calls `torch.utils.cpp_extension.load`."""
    return any(_LOADS.search(tree.read(p) or b"") for p in library_modules(tree, "cpp_extension"))


def library_modules(tree: Tree, text: str) -> list[str]:
    """List the library's own modules that hold a text."""
    paths = files_with(tree, [text], [".py"], whole_words=False)
    return [p for p in paths if (facts := facts_of(p)).kind == "python" and not facts.foreign]

"""Finds keys of `parity.references` that name no function, and so would never be used."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from backport.git import Tree
from backport.source import python
from backport.source.search import files_with


class UnknownKey(NamedTuple):
    key: str
    meant: str | None

    def __str__(self) -> str:
        hint = f" Did you mean `{self.meant}`?" if self.meant else ""
        return f"`parity.references` has the key `{self.key}`, which names no function here.{hint}"


def unknown_keys(
    keys: Iterable[str], trees: Sequence[Tree], near: Iterable[str] = ()
) -> Iterator[UnknownKey]:
    """Yield the keys that no tree defines, each with a like name from the files `near`."""
    keys = list(keys)
    modules = [m for path in near for tree in trees if keys and (m := python.load(tree, path))]
    unused = sorted({name for module in modules for name in module.defined}.difference(keys))
    for key in keys:
        if not any(_defines(tree, key.partition(".")[0]) for tree in trees):
            close = difflib.get_close_matches(key.rpartition(".")[2], unused, n=1, cutoff=0.7)
            yield UnknownKey(key, close[0] if close else None)


def _defines(tree: Tree, name: str) -> bool:
    modules = (python.load(tree, path) for path in files_with(tree, [name], [".py"]))
    return any(module and module.defines(name) for module in modules)

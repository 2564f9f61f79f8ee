"""Leaves build products out of a resolution. `git add -A` stages them too."""

import re

from backport.git import Tree
from backport.git.diff import changed_files
from backport.model import TreeId

_BUILD_PRODUCT = re.compile(
    r"(.*/)?(__pycache__|\.(pytest|ruff|mypy)_cache|[^/]*\.egg-info|build/(temp|lib|bdist)[^/]*)/.*"
    r"|(.*/)?\.ninja_(log|deps)|.*\.(o|obj|a|so|pyd|dylib|pyc|gcda|gcno|orig|rej)",
    re.DOTALL,
)


def without_products(tree: Tree, before: Tree, source: Tree) -> tuple[TreeId, list[str]]:
    """Remove the build products that `before` and `source` lack. Also return their paths."""
    added = [file.path for file in changed_files(tree.repo, before.id, tree.id) if not file.old]
    products = [path for path in added if _BUILD_PRODUCT.fullmatch(path) and path not in source]
    if not products:
        return tree.id, []
    return tree.repo.edit_tree(tree.id, dict.fromkeys(products)), products

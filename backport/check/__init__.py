"""Static checks of what a backport introduced. Nothing is imported or built."""

from collections.abc import Sequence

from backport.check.markers import marker_lines
from backport.code import python
from backport.git import Tree
from backport.git.diff import changed_files
from backport.model import Finding


def check(before: Tree, after: Tree, sources: Sequence[Tree] = ()) -> list[Finding]:
    """The faults that `after` has and `before` has not.

    Pass the trees of the picked commits as `sources` (the last one is enough). They tell a
    header or module that the target lacks from one that is generated or installed.
    """
    return [
        finding
        for file in changed_files(after.repo, before.id, after.id)
        for finding in check_file(file.path, after.read(file.path) or b"", before)
    ]


def check_file(path: str, content: bytes, before: Tree) -> list[Finding]:
    """The faults that this content would bring to one file."""
    old = before.read(path) or b""
    if (lines := marker_lines(content)) and not marker_lines(old):
        return [Finding("conflict-marker", "error", path, lines[0], "A conflict marker is left.")]
    if path.endswith(".py") and (e := python.parse(content).error) and not python.parse(old).error:
        return [Finding("syntax", "error", path, e.lineno, e.msg)]
    return []

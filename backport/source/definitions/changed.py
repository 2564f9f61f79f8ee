"""Finds the definitions that a change to a file adds, alters or removes."""

from collections import defaultdict
from collections.abc import Sequence

from backport.git import Entry, Repo
from backport.git.diff import FileDiff
from backport.source import cpp, python
from backport.source.definitions.definition import Definition, have_same_code
from backport.source.definitions.graph import definitions_in, is_python, is_readable
from backport.source.definitions.native import whole_file
from backport.source.definitions.python import have_same_tokens
from backport.source.file_types import CPP_LIKE_SUFFIXES


def changed_names(repo: Repo, file: FileDiff) -> set[str]:
    """Name the definitions whose code differs after the change. `""` is the code outside all."""
    old = definitions_by_name(repo, file.old_path, file.old)
    new = definitions_by_name(repo, file.path, file.new)
    return {name for name in old | new if not have_same_code(old.get(name, ()), new.get(name, ()))}


def definitions_by_name(
    repo: Repo, path: str, entry: Entry | None
) -> dict[str, Sequence[Definition]]:
    named: dict[str, list[Definition]] = defaultdict(list)
    if entry and entry.is_file:
        for each in definitions_in(path, repo.blob(entry.id)):
            named[each.name].append(each)
    return dict(named)


def changes_only_comments(repo: Repo, file: FileDiff) -> bool:
    """Whether a file of code keeps all its tokens. Only comments, docstrings or layout change."""
    old, new = file.old, file.new
    if not (old and new and old.is_file and old.mode == new.mode and file.old_path == file.path):
        return False
    # A template's comments may be its instructions.
    if not file.path.endswith((".py", *CPP_LIKE_SUFFIXES)):
        return False
    contents = [repo.blob(old.id), repo.blob(new.id)]
    if not all(is_readable(file.path, content) for content in contents):
        return False
    if is_python(file.path):
        before, after = (python.parse(content).syntax for content in contents)
        return bool(before and after and have_same_tokens(before, after))
    ours, theirs = (whole_file(cpp.parse(content), "").code for content in contents)
    # Most changes show in the letters, which is far quicker to see.
    is_alike = "".join(ours.split()) == "".join(theirs.split())
    return (
        is_alike and len({whole_file(cpp.parse(content), "").tokens for content in contents}) == 1
    )

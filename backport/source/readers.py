"""Finds the code and build files that may read a file which is not code."""

import ast
import posixpath
import re
from functools import lru_cache

from backport.errors import GitError
from backport.git import Tree
from backport.git.diff import changed_files
from backport.results import Needs
from backport.source import cpp, python
from backport.source.definitions.changed import changes_only_comments
from backport.source.file_types import CODE_SUFFIXES, file_type, is_native, suffixes
from backport.source.files import folders_above, stem
from backport.source.ops.paths import BUILD_NAMES, facts_of
from backport.source.search import files_with

_READERS = (*CODE_SUFFIXES, *suffixes("unit", "build"), *BUILD_NAMES, ".sh", ".in", ".ini", ".cfg")
# What packaging copies into a distribution as it is.
_ABOUT_THE_PROJECT = re.compile(
    r"(README|LICEN[CS]E|COPYING|NOTICE|AUTHORS|CONTRIBUTORS)([-_.][\w.-]*)?", re.IGNORECASE
)
_DOCUMENT_NAME = re.compile(r"(CHANGELOG|CHANGES|HISTORY|NEWS|THANKS|CITATION)(\.txt|\.cff)?")
_URL = re.compile(r"\w+://\S+")


def evidence_needed(before: Tree, after: Tree) -> Needs:
    """Say what a change needs. It may skip the build only if nothing reads what it changes."""
    needs: set[Needs] = set()
    try:
        files = changed_files(after.repo, before.id, after.id)
        # Code comes first, since it usually decides with no search for readers.
        for file in sorted(files, key=lambda file: is_documentation(after, file.path)):
            if all(is_documentation(tree, file.path) for tree in (before, after)):
                needs.add(needs_of_document(after, file.path))
                if "parity" in needs:
                    break
            elif changes_only_comments(after.repo, file):
                needs.add("build")
            else:
                return "parity"
    except GitError:
        return "parity"
    return "parity" if "parity" in needs else "build" if "build" in needs else "nothing"


def is_documentation(tree: Tree, path: str) -> bool:
    """Whether a file is documentation by its name and place. Code may still read it."""
    name = posixpath.basename(path)
    entry, kind = tree.entry(path), file_type(path).kind
    if entry and entry.kind == "commit":
        return False
    is_text = kind == "docs" or (kind == "data" and not file_type(path).language)
    if is_text and (_ABOUT_THE_PROJECT.fullmatch(name) or _DOCUMENT_NAME.fullmatch(name)):
        return True
    folders = folders_above(path)
    # A package ships its files, and tests load theirs, often by names that are computed.
    is_shipped = any(posixpath.join(folder, "__init__.py") in tree for folder in folders[:-1])
    is_tested = facts_of(f"{folders[0]}/file").kind == "test"
    is_test = kind == "python" and facts_of(name).kind == "test"
    return facts_of(path).kind == "docs" and not (is_shipped or is_tested or is_test)


def needs_of_document(tree: Tree, path: str) -> Needs:
    readers = readers_of(tree, path)
    is_only_packaged = _ABOUT_THE_PROJECT.fullmatch(posixpath.basename(path)) and all(
        facts_of(reader).kind == "build" for reader in readers
    )
    return "nothing" if not readers else "build" if is_only_packaged else "parity"


def readers_of(tree: Tree, path: str, *, by_search: bool = True) -> list[str]:
    """List the files whose code names this one or, `by_search`, may find it in its folder."""
    folder, name = posixpath.split(path)
    suffix = posixpath.splitext(name)[1]
    by_name = rf"(?<![\w.-]){re.escape(name)}(?![\w-])"
    by_pattern = rf"(?<!\w){re.escape(suffix)}(?!\w)" if suffix else by_name
    # A folder is searched, or a module in it is imported.
    in_folder = rf"{by_pattern}|\b{re.escape(stem(name))}\b|glob|listdir|iterdir|walk|scandir"
    folders = [posixpath.basename(each) for each in folders_above(path)[:-1]]
    of_folder = rf"(?m)(?:^|[/\"'=(\s])(?:{'|'.join(map(re.escape, folders))})(?:[/.\"']|$)"
    found = []
    for reader in files_with(tree, [name, *(folders or [suffix])], _READERS, whole_words=False):
        if reader == path or reader.startswith(".") or is_documentation(tree, reader):
            continue
        code = _URL.sub("", _code_of(reader, tree.read(reader) or b""))
        is_near = (
            re.search(of_folder, code) and re.search(in_folder, code)
            if folder
            else re.search(by_pattern, code)
        )
        if re.search(by_name, code) or (by_search and is_near):
            found.append(reader)
    return found


# A change to many documents would otherwise parse each possible reader once for each of them.
@lru_cache(maxsize=4096)
def _code_of(path: str, content: bytes) -> str:
    """Return what a file could use to name another: its text without comments and docstrings."""
    if is_native(path) and file_type(path).language:
        content = cpp.parse(content).code or content
    elif path.endswith(".py") and (syntax := python.parse(content).syntax):
        docstrings = {node.value for node in ast.walk(syntax) if isinstance(node, ast.Expr)}
        return "\n".join(
            text for node in ast.walk(syntax) if node not in docstrings for text in _names_in(node)
        )
    elif not is_native(path):
        content = re.sub(rb"(?m)^\s*#.*", b"", content)
    return content.decode(errors="replace")


def _names_in(node: ast.AST) -> list[str]:
    fields = ("value", "module", "name", "attr", "id")
    return [text for field in fields if isinstance(text := getattr(node, field, None), str)]

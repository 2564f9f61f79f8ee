"""An import that the pick brings does not resolve, and the target gets that name elsewhere.

git sees no conflict here, so this rule runs on the merged tree. Its tier is `all`.
"""

from collections import Counter

from msgspec.structs import replace

from backport.apply.rules import name_lists
from backport.apply.rules.entries import spliced
from backport.apply.rules.interface import Decision
from backport.apply.rules.name_lists import NameList
from backport.diff.encoding import Form, plain
from backport.diff.lines import Lines, split_lines
from backport.git import Tree
from backport.git.diff import FileDiff
from backport.source import python
from backport.source.modules import modules_of
from backport.source.python import Import
from backport.source.search import files_with

NAME = "moved-import"
_MOST_FILES_ASKED = 200
_LEAST_WIDTH = 79


def mend(
    tree: Tree, target: Tree, source: Tree, change: FileDiff
) -> tuple[bytes, list[Decision]] | None:
    """The file of `tree` with such imports rewritten, or None if it has none."""
    module = python.load(tree, change.path)
    if module is None:
        return None
    earlier = python.load(target, change.path)
    known = {str(statement) for statement in earlier.imports} if earlier else set()
    homes = {
        (statement.line, statement.name): home
        for statement in module.imports
        if statement.name
        and statement.guard is None
        and str(statement) not in known
        and modules_of(tree).resolve(change.path, statement).is_absent
        # What the source's tree lacks too is compiled or generated, and has not moved.
        and not modules_of(source).resolve(change.path, statement).is_absent
        and (home := _home(tree, change.path, statement))
    }
    lines = split_lines(plain(module.content))
    splices, decisions = [], []
    for statement in name_lists.read(lines) if homes else ():
        moved = {
            name: home
            for name in statement.names
            if (home := homes.get((statement.start + 1, name.split()[0].decode())))
        }
        if moved and (rewritten := _rewrite(statement, moved)):
            splices.append((statement.start, statement.end, rewritten))
            decisions += [_decision(change, name.split()[0], home) for name, home in moved.items()]
    if not splices:
        return None
    return Form.of(module.content).restore(b"".join(spliced(lines, splices))), decisions


def _home(tree: Tree, importer: str, broken: Import) -> str | None:
    """The module from which at least two thirds of the files that import this name get it."""
    assert broken.name
    modules = modules_of(tree)
    votes: Counter[str] = Counter()
    for path in files_with(tree, [broken.name], [".py"])[:_MOST_FILES_ASKED]:
        module = python.load(tree, path)
        found = set()
        for statement in module.imports if module and path != importer else ():
            if statement.name == broken.name and not modules.resolve(path, statement).is_absent:
                found.add(_spelled_for(tree, importer, path, statement))
        votes.update(filter(None, found))
    home, count = votes.most_common(1)[0] if votes else (None, 0)
    return home if 3 * count >= 2 * votes.total() else None


def _spelled_for(tree: Tree, importer: str, path: str, statement: Import) -> str | None:
    """The module of another file's import, as `importer` can name it."""
    modules = modules_of(tree)
    if not statement.level:
        return None if modules.resolve(importer, statement).is_absent else statement.module
    found = modules.module(path, statement.module, statement.level)
    parts = (found.module or "").split("/") if found.file != importer else []
    for start in range(len(parts)):
        name = ".".join(parts[start:])
        if modules.module(importer, name).module == found.module:
            return name
    return None


def _rewrite(statement: NameList, moved: dict[bytes, str]) -> Lines | None:
    groups: dict[str | None, list[bytes]] = {None: []}
    for name in statement.names:
        groups.setdefault(moved.get(name), []).append(name)
    width = max(_LEAST_WIDTH, *(len(line) - 1 for line in statement.lines))
    lines: list[bytes] = []
    for home, names in groups.items():
        first = statement.lines[0]
        if home:
            first = b"%sfrom %s%s" % (
                statement.indent,
                home.encode(),
                first[first.find(b" import") :],
            )
        model = replace(statement, lines=(first, *statement.lines[1:]))
        written = name_lists.write(model, names, width, model) if names else ()
        if written is None:
            return None
        lines += written
    return tuple(lines)


def _decision(change: FileDiff, name: bytes, home: str) -> Decision:
    reason = f"The target's files import `{name.decode()}` from `{home}`, so this one does too."
    for hunk in change.hunks:
        if any(name in line for line in hunk.added):
            old = range(hunk.old_start - 1, hunk.old_start - 1 + len(hunk.removed))
            new = range(hunk.new_start - 1, hunk.new_start - 1 + len(hunk.added))
            return Decision(NAME, "adapted", reason, True, old, new)
    return Decision(NAME, "adapted", reason, True)

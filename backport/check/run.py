"""Chooses the checks for each changed file, and for the files that depend on them."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from importlib import import_module

from msgspec import Struct

from backport.check import markers
from backport.check.change import Change
from backport.check.problem import File, introduced
from backport.errors import GitError
from backport.git import Repo, Tree
from backport.limits import LARGEST_PARSED, MIB
from backport.model import UNCHECKED, Finding, TreeId
from backport.source import python
from backport.source.file_types import Language, file_type


class _Checks(Struct, frozen=True):
    """Names of modules of this package. Each is imported when a pick first needs it."""

    in_file: str
    """Their `problems` reads one file."""
    across_files: str = ""
    """Their `findings` reads the whole change."""


_ACROSS_CPP = "cpp_includes cpp_duplicates cpp_symbols compiled_ops"
_LANGUAGES: dict[Language | None, _Checks] = {
    "python": _Checks(
        "python_syntax python_imports python_names python_duplicates python_registrations",
        "python_removed python_registrations compiled_ops",
    ),
    "cpp": _Checks("cpp_includes cpp_syntax cpp_duplicates", _ACROSS_CPP),
    "cpp-like": _Checks("cpp_includes", _ACROSS_CPP),
    "yaml": _Checks("yaml_syntax"),
    "toml": _Checks("toml_syntax"),
    None: _Checks(""),
}


def check(before: Tree, after: Tree, sources: Sequence[Tree] = ()) -> list[Finding]:
    """Find the faults that `after` has and `before` does not, errors first.

    Pass the trees of the picked commits as `sources` (the last one is enough). They tell a
    header, module or op that the target lacks from one that is generated or installed.
    """
    return list(_check(after.repo, before.id, after.id, *(tree.id for tree in sources)))


# The plan checks its last trial pick, which then is the backport.
@lru_cache(maxsize=64)
def _check(repo: Repo, *trees: TreeId) -> list[Finding]:
    before, after, *sources = (Tree(repo, tree) for tree in trees)
    change = Change(before, after, sources)
    findings = []
    for path in change.paths:
        findings += _or_unchecked(partial(_in_changed_file, change, path), path)
    # A file that cannot be read seems to have lost all its definitions.
    change.leave_out({finding.path for finding in findings if _is_unreadable(finding)})
    users = {
        name: diff.path
        for diff in reversed(change.diffs)
        for path in (diff.old_path, diff.path)
        for name in ("build_rules", *_LANGUAGES[file_type(path).language].across_files.split())
    }
    for name, path in users.items():
        findings += _or_unchecked(
            partial(import_module(f"{__package__}.{name}").findings, change), path
        )
    return _in_order(findings)


def check_file(path: str, content: bytes, before: Tree) -> list[Finding]:
    """Find the faults that this content would bring to one file of `before`."""
    old = before.read(path)
    earlier = None if old is None else File(path, old, before)
    return _in_order(_in_file(File(path, content, before, (), earlier, before)))


def _or_unchecked(find: Callable[[], Iterable[Finding]], path: str) -> list[Finding]:
    """Run one check. If it cannot finish, keep what it found and add a finding that says so."""
    findings: list[Finding] = []
    try:
        findings.extend(find())
    except GitError as error:
        message = f"A check could not finish: {error.cause} {error.next_step}".strip()
        findings.append(Finding(UNCHECKED, "warning", path, None, message))
    return findings


def _is_unreadable(finding: Finding) -> bool:
    is_broken = finding.kind in ("conflict-marker", "syntax") and finding.severity == "error"
    return is_broken or finding.kind == UNCHECKED


def _in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(set(findings), key=lambda f: (f.severity, f.path, f.line or 0, f.message))


def _in_changed_file(change: Change, path: str) -> list[Finding]:
    return _in_file(change.file(path))


def _in_file(file: File) -> list[Finding]:
    findings = introduced(markers.problems, file)
    names = _LANGUAGES[file_type(file.path).language].in_file.split()
    if not names or any(finding.severity == "error" for finding in findings):
        return findings
    if len(file.content) > LARGEST_PARSED:
        message = f"Only checked for conflict markers: it is over {LARGEST_PARSED // MIB} MiB."
        return [*findings, Finding(UNCHECKED, "warning", file.path, None, message)]
    parsed = []
    for name in names:
        problems = import_module(f"{__package__}.{name}").problems
        parsed += _or_unchecked(partial(introduced, problems, file), file.path)
    if file.earlier and parsed and not _is_readable(file.earlier):
        # Its older faults are unknown, so only new lines count.
        old_lines = {line.strip() for line in file.earlier.content.split(b"\n")}
        parsed = [f for f in parsed if f.kind == UNCHECKED or file.text_at(f.line) not in old_lines]
    return findings + parsed


def _is_readable(file: File) -> bool:
    if file_type(file.path).language == "python":
        return python.parse(file.content).syntax is not None
    return len(file.content) <= LARGEST_PARSED

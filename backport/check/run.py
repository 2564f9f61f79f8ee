"""Chooses the checks for each changed file, and for the files that depend on them."""

from collections.abc import Iterable, Iterator, Sequence

from backport.check import build_rules, markers
from backport.check.change import Change
from backport.check.problem import File, introduced
from backport.git import Tree
from backport.limits import LARGEST_PARSED
from backport.model import Finding
from backport.source import python
from backport.source.file_types import CPP_LIKE_SUFFIXES, CPP_SUFFIXES, PYTHON_SUFFIXES

_YAML_SUFFIXES = (".yaml", ".yml")
_PARSED_SUFFIXES = (*PYTHON_SUFFIXES, *CPP_LIKE_SUFFIXES, *_YAML_SUFFIXES, ".toml")


def check(before: Tree, after: Tree, sources: Sequence[Tree] = ()) -> list[Finding]:
    """The faults that `after` has and `before` has not, errors first.

    Pass the trees of the picked commits as `sources` (the last one is enough). They tell a
    header, module or op that the target lacks from one that is generated or installed.
    """
    change = Change(before, after, sources)
    findings = [finding for file in change.files for finding in _in_file(file)]
    findings += build_rules.findings(change)
    # A file that cannot be read seems to have lost all its definitions.
    unreadable = {
        finding.path
        for finding in findings
        if finding.kind == "unchecked"
        or (finding.kind in ("conflict-marker", "syntax") and finding.severity == "error")
    }
    change.leave_out(unreadable)
    return _in_order([*findings, *_across_files(change)])


def check_file(path: str, content: bytes, before: Tree) -> list[Finding]:
    """The faults that this content would bring to one file, with the rest of `before` as it is."""
    old = before.read(path)
    earlier = None if old is None else File(path, old, before)
    return _in_order(_in_file(File(path, content, before, (), earlier, before)))


def _in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(set(findings), key=lambda f: (f.severity, f.path, f.line or 0, f.message))


def _in_file(file: File) -> list[Finding]:
    findings = introduced(markers.problems, file)
    if any(f.severity == "error" for f in findings) or not file.path.endswith(_PARSED_SUFFIXES):
        return findings
    if len(file.content) > LARGEST_PARSED:
        message = f"Only checked for conflict markers: it is over {LARGEST_PARSED // 2**20} MiB."
        return [*findings, Finding("unchecked", "warning", file.path, None, message)]
    if file.path.endswith(PYTHON_SUFFIXES):
        parsed = _in_python(file)
    elif file.path.endswith(CPP_LIKE_SUFFIXES):
        parsed = _in_cpp(file)
    else:
        from backport.check.data_files import toml_problems, yaml_problems

        parsed = introduced(toml_problems if file.path.endswith(".toml") else yaml_problems, file)
    if file.earlier and parsed and not _is_readable(file.earlier):
        # Its older faults are unknown, so only new lines count.
        old_lines = {line.strip() for line in file.earlier.content.split(b"\n")}
        parsed = [
            f for f in parsed if f.kind == "unchecked" or file.text_at(f.line) not in old_lines
        ]
    return findings + parsed


def _is_readable(file: File) -> bool:
    if file.path.endswith(PYTHON_SUFFIXES):
        return python.parse(file.content).syntax is not None
    return len(file.content) <= LARGEST_PARSED


def _in_python(file: File) -> list[Finding]:
    from backport.check import (
        python_duplicates,
        python_imports,
        python_names,
        python_registrations,
        python_syntax,
    )

    checks = (python_syntax, python_imports, python_names, python_duplicates, python_registrations)
    return [finding for each in checks for finding in introduced(each.problems, file)]


def _in_cpp(file: File) -> list[Finding]:
    from backport.check import cpp_duplicates, cpp_includes, cpp_syntax

    findings = introduced(cpp_includes.problems, file)
    if file.path.endswith(CPP_SUFFIXES):
        findings += introduced(cpp_syntax.problems, file)
        findings += introduced(cpp_duplicates.problems, file)
    return findings


def _across_files(change: Change) -> Iterator[Finding]:
    paths = [path for diff in change.diffs for path in (diff.old_path, diff.path)]
    has_python = any(path.endswith(".py") for path in paths)
    has_cpp = any(path.endswith(CPP_LIKE_SUFFIXES) for path in paths)
    if has_python:
        from backport.check import python_registrations, python_removed

        yield from python_removed.findings(change)
        yield from python_registrations.findings(change)
    if has_cpp:
        from backport.check import cpp_duplicates, cpp_includes, cpp_symbols

        yield from cpp_includes.findings(change)
        yield from cpp_duplicates.findings(change)
        yield from cpp_symbols.findings(change)
    if has_python or has_cpp:
        from backport.check import compiled_ops

        yield from compiled_ops.findings(change)

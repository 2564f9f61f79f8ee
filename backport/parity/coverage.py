"""Which changed lines the tests ran."""

import dataclasses
import json
import shutil
import subprocess
from collections import Counter, defaultdict

from backport.build import Builder, Built
from backport.model import FileCoverage
from backport.parity.commits import Commits
from backport.parity.runner import Runner
from backport.parity.scope import Scope
from backport.parity.supervisor import Journal
from backport.source.devices import torch_type
from backport.source.ops.names import ACCELERATOR
from backport.source.ops.python_lines import read_python


def _ran(tests: Journal, path: str) -> set[int]:
    parts = (tests.done.lines, *(end.lines for end in tests.ends.values()))
    return {line for part in parts for line in part.get(path, ())}


def _split(path: str, lines: set[int], ran: set[int]) -> list[FileCoverage]:
    return [FileCoverage(path, sorted(lines & ran), sorted(lines - ran))] if lines else []


def _executable(scope: Scope, tests: Journal, path: str) -> tuple[set[int], set[int]]:
    """Return the changed lines that hold code: all of them, and those inside functions."""
    changed = set(scope.changed_lines[path])
    if path in tests.done.executable:
        everywhere, in_functions = tests.done.executable[path]
        return changed & {*everywhere}, changed & {*in_functions}
    # No test ran, so nothing compiled the file.
    lines = enumerate((scope.tree.read(path) or b"").split(b"\n"), start=1)
    code = changed & {number for number, line in lines if line.strip()[:1] not in (b"", b"#")}
    return code, code


def _python_files(scope: Scope) -> list[str]:
    paths = (path for path in scope.changed_lines if path.endswith(".py"))
    return [path for path in paths if scope.layout.role(path).kind != "build"]


def of_python(scope: Scope, tests: Journal) -> list[FileCoverage]:
    return [
        file
        for path in _python_files(scope)
        for file in _split(path, _executable(scope, tests, path)[0], _ran(tests, path))
    ]


def files_run(scope: Scope, tests: Journal, devices: list[str]) -> dict[str, bool]:
    """Say whether a changed line ran, for each file with changed functions for these devices."""
    present = {*devices, *map(torch_type, devices)}
    if present - {"cpu"}:
        present.add(ACCELERATOR)
    reached = {}
    for path in _python_files(scope):
        if scope.layout.role(path).device not in (None, *present):
            continue
        guards = read_python(scope.tree.read(path) or b"").guards
        lines = _executable(scope, tests, path)[1]
        if reachable := {line for line in lines if not guards.get(line) or guards[line] & present}:
            reached[path] = bool(reachable & _ran(tests, path))
    return reached


def of_native(
    builder: Builder, runner: Runner, scope: Scope, commits: Commits
) -> tuple[list[FileCoverage], str | None]:
    """Measure C++ coverage with a second, instrumented build and gcov, or say why that failed."""
    native = (path for path in scope.changed_lines if path in scope.native)
    paths = [path for path in native if scope.layout.role(path).device in (None, "cpu")]
    if not paths:
        return [], None
    instrumented = dataclasses.replace(builder, measured=tuple(paths))
    with instrumented.built("backport", commits.head, commits.branch) as built:
        if not built.ok:
            return [], built.record.detail
        for counts in built.path.rglob("*.gcda"):
            counts.unlink()
        runner.tests(built, scope, only=scope.tests)
        counted = _gcov(built)
    if not counted:
        return [], "it needs gcc and gcov on PATH"
    files = []
    for path in paths:
        lines = counted[path]
        ran = {line for line, count in lines.items() if count}
        files += _split(path, {*lines} & {*scope.changed_lines[path]}, ran)
    return files, None


def _gcov(built: Built) -> dict[str, Counter[int]]:
    if not (gcov := shutil.which("gcov", path=built.env["PATH"])):
        return {}
    counted: dict[str, Counter[int]] = defaultdict(Counter)
    for notes in built.path.rglob("*.gcno"):
        command = [gcov, "--json-format", "--stdout", notes.name]
        done = subprocess.run(
            command, cwd=notes.parent, env=built.env, capture_output=True, check=False
        )
        for unit in map(json.loads, done.stdout.splitlines()):
            for file in unit["files"]:
                path = (built.path / unit["current_working_directory"] / file["file"]).resolve()
                if path.is_relative_to(built.path):
                    lines = counted[str(path.relative_to(built.path))]
                    for line in file["lines"]:
                        lines[line["line_number"]] += line["count"]
    return counted

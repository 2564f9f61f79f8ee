"""Which changed native code ran, from the counts of the units that build/shims.py instrumented."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from backport.build import Built, shims
from backport.model import FileCoverage, Part
from backport.parity.coverage import guards_met
from backport.parity.emulated import in_other_branches
from backport.parity.runner import Runner
from backport.parity.scope import Scope
from backport.source.cpp.callers import with_callers
from backport.source.cpp.device_lines import read_native
from backport.source.devices import torch_type
from backport.source.index import index_of
from backport.source.kinds import file_type, is_c_like, is_unit
from backport.temporary import temporary_folder

MOST_UNITS_PER_HEADER = 8
"""Each is compiled once more, with counters."""
_STAMP = slice(8, 12)
"""The bytes by which gcc's files of notes and of counts belong together."""
_FOR_DEVICES = ("__global__", "__device__", "__aicore__")
_WITHOUT_CODE = ("constexpr", "consteval")


@dataclass(frozen=True)
class Measured:
    part: Part
    problem: str = ""
    """Why it has no evidence. Empty if it ran."""


@dataclass(frozen=True)
class NativeCoverage:
    files: list[FileCoverage] = field(default_factory=list)
    paths: frozenset[str] = frozenset()
    """The changed files that were measured."""
    parts: list[Measured] = field(default_factory=list)
    """Their parts, except those that have no code of their own for the host, such as types."""
    why_not: str | None = None
    """Why nothing could be measured."""

    def problems(self) -> list[tuple[Part, str]]:
        return [(each.part, each.problem) for each in self.parts if each.problem]


def _is_for(scope: Scope, path: str, runner: Runner) -> bool:
    """Whether the host's compiler builds this file in this run."""
    role, devices = scope.layout.role(path), runner.devices
    present = {None, "cpu", *devices, *map(torch_type, devices)}
    of_devices = (".hip",) if runner.interpreter.emulates else (".cu", ".cuh", ".hip")
    is_host_code = file_type(path).language != "cpp-like" and not path.endswith(of_devices)
    return is_host_code and role.device in present and role.kind != "test"


def _units_of(scope: Scope, path: str) -> list[str]:
    """List the units that compile a file: itself, or those that include it."""
    includes = index_of(scope.tree).includes
    candidates = (each for each in includes.includers(path) if is_unit(each))
    units = {each for each in candidates if path in includes.included(each)}
    return sorted(units | ({path} if is_unit(path) else set()))


def _changed_files(scope: Scope) -> list[str]:
    return [path for path in scope.changed_lines if path in scope.native and path in scope.tree]


def measured_units(scope: Scope, runner: Runner) -> tuple[str, ...]:
    measured: set[str] = set()
    for path in _changed_files(scope):
        units = [unit for unit in _units_of(scope, path) if _is_for(scope, unit, runner)]
        if len(units) > MOST_UNITS_PER_HEADER:
            callers = _files_that_use(scope, path)
            units.sort(key=lambda unit: (unit not in callers, not _is_tested(scope, unit)))
        measured.update(units[:MOST_UNITS_PER_HEADER])
    for caller in scope.wishes.callers:
        if is_c_like(caller.path) and caller.path in scope.tree:
            units = [unit for unit in _units_of(scope, caller.path) if _is_for(scope, unit, runner)]
            measured.update(units[:MOST_UNITS_PER_HEADER])
    return tuple(sorted(measured))


def _files_that_use(scope: Scope, header: str) -> set[str]:
    graph, lines = index_of(scope.tree), scope.changed_lines[header]
    changed = [e for e in graph.definitions(header) if any(map(e.definition.has_line, lines))]
    return {each.path for each in with_callers(graph.native, changed, None)}


def _is_tested(scope: Scope, unit: str) -> bool:
    files = (path for op in scope.layout.role(unit).ops for path in scope.layout.files(op))
    return not set(scope.tests).isdisjoint(files)


def native_coverage(built: Built, counts: Path, scope: Scope, runner: Runner) -> NativeCoverage:
    """Read the counts that compared calls wrote to a folder."""
    paths = [path for path in _changed_files(scope) if _is_for(scope, path, runner)]
    if not paths:
        return NativeCoverage()
    notes = built.path / shims.NOTES_FOLDER
    gcov = shims.gcov_of(notes)
    if not gcov and (notes.exists() or built.record.result == "built"):
        return NativeCoverage(
            why_not="it needs a build that runs gcc 9 or newer from PATH, and gcov"
        )
    compiled, lines = _read_counts(gcov, notes, counts, built) if gcov else (set(), {})
    files, parts, measured = [], [], set()
    for path in paths:
        units = _units_of(scope, path)
        own = [unit for unit in units if _is_for(scope, unit, runner)]
        if units and not own:
            continue  # Only a device's compiler reads it, and that device's row speaks for it.
        measured.add(path)
        own_parts = [part for part in scope.parts if part.path == path]
        if not (compiled & set(own) or path in lines):
            parts += [Measured(part, f"No build compiled {path}") for part in own_parts]
            continue
        counted = lines.get(path, Counter())
        changed = {*counted} & {*scope.changed_lines[path]}
        if changed:
            ran = {line for line in changed if counted[line]}
            files.append(FileCoverage(path, sorted(ran), sorted(changed - ran)))
        parts += _functions(scope, path, own_parts, counted, runner, own != units)
        if runner.interpreter.emulates:
            parts += [
                Measured(part, f"{part} changes a branch for another architecture, or for the host")
                for part in in_other_branches(scope, path, own_parts, counted)
            ]
    return NativeCoverage(files, frozenset(measured), parts)


def functions_that_ran(built: Built, counts: Path, functions: Sequence[Part]) -> list[Part]:
    notes = built.path / shims.NOTES_FOLDER
    if not (functions and (gcov := shims.gcov_of(notes))):
        return []
    _, counted = _read_counts(gcov, notes, counts, built)
    return [
        part
        for part in functions
        for each in index_of(built.tree).native.definitions(part.path)
        if each.name == part.name
        if any(count and each.has_line(n) for n, count in counted.get(part.path, {}).items())
    ]


def _functions(
    scope: Scope,
    path: str,
    parts: list[Part],
    counted: Counter[int],
    runner: Runner,
    serves_devices: bool,
) -> Iterator[Measured]:
    guards, present = read_native(scope.tree.read(path) or b"").guards, guards_met(runner.devices)
    added = {*scope.changed_lines[path]}
    edited = {
        n
        for n in added | _lines_after_deletions(scope, path)
        if not guards.get(n) or guards[n] & present
    }
    by_name = {part.name: part for part in parts}
    for function in index_of(scope.tree).native.definitions(path):
        span = {line for lines in function.lines for line in lines}
        # A deletion before its first line belongs to the code above.
        changed = (edited & span) - ({function.line} - added)
        if function.kind != "function" or not changed or function.name not in by_name:
            continue
        if executable := counted.keys() & span:
            # Where no changed line has code of its own, as after a deletion, any line will do.
            wanted = executable & changed & added or executable
            problem = "" if any(counted[line] for line in wanted) else "No compared call runs"
        elif any(word in function.head for word in _WITHOUT_CODE) or (
            not runner.interpreter.emulates
            and (serves_devices or any(word in function.head for word in _FOR_DEVICES))
        ):
            continue
        else:
            problem = "The build made no code for"
        part = by_name[function.name]
        yield Measured(part, problem and f"{problem} the changed lines of {part}")


def _lines_after_deletions(scope: Scope, path: str) -> set[int]:
    hunks = (hunk for file in scope.files if file.path == path for hunk in file.hunks)
    return {hunk.new_start for hunk in hunks if not hunk.added}


def _read_counts(
    gcov: str, notes: Path, counts: Path, built: Built
) -> tuple[set[str], dict[str, Counter[int]]]:
    """Return the units that were compiled, and how often each line of the worktree ran."""
    written = {file.read_bytes()[_STAMP]: file for file in counts.rglob("*.gcda")}
    root, compiled = built.path.resolve(), set()
    lines: dict[str, Counter[int]] = defaultdict(Counter)
    for unit in shims.notes_in(notes):
        file = unit.file
        if unit.original.is_relative_to(root):
            compiled.add(str(unit.original.relative_to(root)))
        for each in _run_gcov(gcov, file, written.get(file.read_bytes()[_STAMP]), built):
            if (path := unit.original_of(each["file"], root)).is_relative_to(root):
                own = lines[str(path.relative_to(root))]
                for line in each["lines"]:
                    own[line["line_number"]] += max(line["count"], 0)
    return compiled, dict(lines)


def _run_gcov(gcov: str, notes: Path, counts: Path | None, built: Built) -> list[dict[str, Any]]:
    """Return gcov's report on each file. The build named this gcov, so it runs in the sandbox."""
    with temporary_folder() as scratch:
        (scratch / "unit.gcno").symlink_to(notes)
        if counts:
            (scratch / "unit.gcda").symlink_to(counts)
        command = ["sh", "-c", 'exec "$0" --json-format --stdout unit.gcno >report', gcov]
        built.sandbox.allowing(write=[scratch]).run(command, cwd=scratch, log=Path(os.devnull))
        reports = (scratch / "report").read_bytes().splitlines()
    return [file for report in reports for file in json.loads(report)["files"]]

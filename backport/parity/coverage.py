"""Which changed Python lines the tests ran."""

import re

from backport.model import FileCoverage
from backport.parity.journal import Journal
from backport.parity.scope import Scope
from backport.source.definitions.graph import definitions_in, is_python
from backport.source.devices import torch_type
from backport.source.ops.names import ACCELERATOR
from backport.source.ops.native_lines import read_native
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


def guards_met(devices: list[str]) -> set[str]:
    """Return the names by which a condition in the code may ask for one of these devices."""
    present = {*devices, *map(torch_type, devices)}
    return present | {ACCELERATOR} if present - {"cpu"} else present


def changed_code(scope: Scope, path: str, devices: list[str]) -> list[str]:
    """Return the added lines that these devices can run, without comments and docstrings."""
    content = scope.tree.read(path) or b""
    guards = (read_python if is_python(path) else read_native)(content).guards
    present, wanted = guards_met(devices), set(scope.changed_lines[path])
    code = {
        line.strip()
        for definition in definitions_in(path, content)
        if any(map(definition.has_line, wanted))
        for line in definition.shown.split("\n")
    }
    lines = content.decode(errors="replace").split("\n")
    own = (lines[n - 1] for n in sorted(wanted) if not guards.get(n) or guards[n] & present)
    bare = (re.sub(r"#.*|//.*", "", line).strip() for line in own)
    return [line for line in bare if line in code]


def files_run(scope: Scope, tests: Journal, devices: list[str]) -> dict[str, bool]:
    """Say whether a changed line ran, for each file with changed functions for these devices."""
    present = guards_met(devices)
    reached = {}
    for path in _python_files(scope):
        if scope.layout.role(path).device not in (None, *present):
            continue
        guards = read_python(scope.tree.read(path) or b"").guards
        lines = _executable(scope, tests, path)[1]
        if reachable := {line for line in lines if not guards.get(line) or guards[line] & present}:
            reached[path] = bool(reachable & _ran(tests, path))
    return reached

"""What every check takes and gives, and how a pick's own faults are told from older ones."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable
from typing import Literal

from msgspec import Struct

from backport.git import Tree
from backport.model import Finding

Severity = Literal["error", "warning"]

# Test inputs and project templates are often broken on purpose.
_SAMPLE = re.compile(r"(^|/)(fixtures?|test_?data|tests?/(\w+/)*data)/|\{\{")


class File(Struct, frozen=True):
    """One version of one file, in the tree that its imports and includes are looked up in."""

    path: str
    content: bytes
    tree: Tree
    sources: tuple[Tree, ...] = ()
    """The trees of the picked commits."""
    earlier: File | None = None
    """The file before the pick, under its old path. None if it is new."""
    before: Tree | None = None
    """The tree before the pick. None if this is the earlier version."""

    @property
    def references(self) -> tuple[Tree, ...]:
        """Trees that show what belongs to the project, even if this one lacks it."""
        return (self.before, *self.sources) if self.before else self.sources

    def text_at(self, line: int | None) -> bytes:
        return b"".join(self.content.split(b"\n")[line - 1 : line]).strip() if line else b""


class Problem(Struct, frozen=True):
    kind: str
    severity: Severity
    line: int | None
    message: str
    key: Hashable
    """The same for one fault in both versions of a file, wherever it has moved."""
    subject: str = ""
    """The name, module or header that is missing, if one is."""


Check = Callable[[File], Iterable[Problem]]


def error_if(certain: object) -> Severity:
    return "error" if certain else "warning"


def introduced(check: Check, file: File) -> list[Finding]:
    """The problems that the earlier version did not have, or had only as warnings."""
    problems = sorted(check(file), key=lambda problem: problem.severity)
    if not problems:
        return []
    known = set()
    for problem in check(file.earlier) if file.earlier else ():
        known |= {(problem.key, problem.severity), (problem.key, "warning")}
    findings = []
    for problem in problems:
        if (problem.key, problem.severity) not in known:
            known |= {(problem.key, "error"), (problem.key, "warning")}
            findings.append(finding(file.path, problem))
    return findings


def finding(path: str, problem: Problem) -> Finding:
    excused = problem.kind != "conflict-marker" and _SAMPLE.search(path)
    severity = "warning" if excused else problem.severity
    return Finding(problem.kind, severity, path, problem.line, problem.message, problem.subject)

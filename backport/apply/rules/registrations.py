"""Bindings such as `m.def("nms", ...)` and `REGISTER_...(...)`, merged by what they register."""

import re
from collections.abc import Iterator

from backport.apply.edits import Lines, squeeze
from backport.apply.rules.entries import Entry, merge_entries
from backport.apply.rules.interface import Answer, Rewrite, Rule, StructureRule, TextCase
from backport.apply.rules.preprocessor import with_conditions
from backport.code.files import CPP_LIKE_SUFFIXES

_METHOD = re.compile(rb"\s*\w+(?:\.|->)(?:def|impl)\w*\(")
_MACRO = re.compile(rb"\s*[A-Z0-9_]*REGISTER[A-Z0-9_]*\(")
_NAME = re.compile(rb'"([\w:.]+)')
_NOT_CODE = re.compile(rb'"(?:[^"\\]|\\.)*"|//.*')
_LONGEST_ENTRY = 100


def _read(lines: Lines) -> list[Entry]:
    entries: list[Entry] = []
    block = b""
    for index, line, conditions in with_conditions(lines):
        if entries and index < entries[-1].end:
            continue
        call = _METHOD.match(line) or _MACRO.match(line)
        if call and (statement := _statement(lines[index : index + _LONGEST_ENTRY])):
            text = b"".join(statement)
            name = _NAME.search(text)
            # A macro's last argument is the implementation; the others say what it is for.
            subject = name[1] if name else squeeze(text).rsplit(b",", 1)[0]
            context = (*conditions, block if line[:1].isspace() else b"")
            entries.append(Entry(index, statement, context, (squeeze(call[0]), subject)))
        elif line[:1].isalpha():
            block = squeeze(line)
    return entries


def _statement(lines: Lines) -> Lines:
    """The lines up to the closing parenthesis, if the statement ends there."""
    depth = 0
    for count, line in enumerate(lines, 1):
        code = _NOT_CODE.sub(b"", line).rstrip()
        depth += code.count(b"(") - code.count(b")")
        if depth <= 0:
            whole = code.endswith(b";") or (code.endswith(b")") and _MACRO.match(lines[0]))
            return lines[:count] if whole else ()
    return ()


def _propose(case: TextCase) -> Iterator[Answer[Rewrite]]:
    if case.path.endswith(CPP_LIKE_SUFFIXES):
        yield from merge_entries(case, _read, "registrations")


RULE: StructureRule = Rule("registrations", "safe", _propose)

"""Tells the places where a C++ file declares a name from those where it uses it."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from tree_sitter import Node

from backport.source.cpp import CppFile
from backport.source.cpp_syntax import syntax_tree

MentionKind = Literal["definition", "prototype", "use", "unclear"]

_WRAPPERS = ("qualified_identifier", "template_function", "template_type")
_NAMING = (
    *("class_specifier", "struct_specifier", "union_specifier", "enum_specifier", "enumerator"),
    *("alias_declaration", "namespace_definition", "concept_definition"),
    "optional_type_parameter_declaration",
)
_BINDING = (
    *("type_parameter_declaration", "variadic_type_parameter_declaration", "using_declaration"),
    *("structured_binding_declarator", "reference_declarator", "variadic_declarator"),
    *("lambda_capture_initializer", "namespace_alias_definition"),
)
_DECLARING_MACRO = re.compile(rb"[A-Z\d_]*(DEF|DECL|GEN|MAKE|IMPLEMENT|CREATE)[A-Z\d_]*")


class Mention(Struct, frozen=True):
    role: MentionKind
    line: int
    qualifier: str = ""
    """The name before its `::`."""


def mentions(source: CppFile, name: str) -> Iterator[Mention]:
    """Find where a name appears, except after `.` or `->` and in tests like `#ifdef NAME`."""
    if name in source.macros:
        yield Mention("definition", source.macros[name])
        return
    if name not in source.used:
        return
    for match in re.finditer(rb"\b%s\b" % re.escape(name.encode()), source.bare):
        start = match.start()
        line = source.line_of(start)
        lead = source.bare[max(0, start - 80) : start].rstrip()
        if lead.endswith((b".", b"->")) or source.is_disabled(source.branches_at(line)):
            continue
        if source.statements[start] == ord(" "):
            if any(d.name == "define" and d.start <= start < d.end for d in source.directives):
                yield Mention("unclear", line)
            continue
        qualifier = re.search(rb"(\w+|>)\s*::$", lead)
        node = syntax_tree(source.code).descendant_for_byte_range(*match.span())
        role = _role(node) if node else "unclear"
        yield Mention(role, line, qualifier[1].decode() if qualifier else "")


def _role(node: Node) -> MentionKind:
    while node.parent and node.parent.type in _WRAPPERS:
        if node.parent.child_by_field_name("name") != node:
            return "use"
        node = node.parent
    parent = node.parent
    if parent is None or parent.is_error:
        return "unclear"
    if node in parent.children_by_field_name("declarator"):
        while parent.parent and parent.type.endswith("_declarator"):
            is_function = parent.type == "function_declarator"
            parent = parent.parent
            if is_function and _is_plain_declaration(parent):
                return "prototype"
        return "definition"
    names_it = parent.type in _NAMING and parent.child_by_field_name("name") == node
    if names_it or parent.type in _BINDING:
        return "definition"
    statement = parent
    while statement.parent and not statement.type.endswith(("statement", "declaration")):
        callee = statement.child_by_field_name("function")
        if statement.is_error or (callee and _DECLARING_MACRO.fullmatch(callee.text or b"")):
            return "unclear"
        statement = statement.parent
    return "unclear" if statement.has_error else "use"


def _is_plain_declaration(node: Node) -> bool:
    """Whether it is a declaration outside a function, where `T name(x);` is not a variable."""
    while node.parent and node.type.endswith("_declarator"):
        node = node.parent
    inside = node.parent.type if node.parent else ""
    return node.type == "declaration" and inside != "compound_statement"

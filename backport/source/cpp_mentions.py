"""Tells the places where a C++ file declares a name from those where it uses it."""

import re
from bisect import bisect_right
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
            index = bisect_right(source.directives, start, key=lambda each: each.start)
            if source.directives[index - 1].name == "define":
                yield Mention("unclear", line)
            continue
        qualifier = re.search(rb"(\w+|>)\s*::$", lead)
        root = syntax_tree(source.code)
        node = root.descendant_for_byte_range(*match.span())
        role = _role(node, _ancestors(root, node)) if node else "unclear"
        yield Mention(role, line, qualifier[1].decode() if qualifier else "")


def _ancestors(root: Node, node: Node) -> list[Node]:
    """List the nodes around one, outermost first. `Node.parent` starts from the root each time."""
    found = []
    current: Node | None = root
    while current and current != node:
        found.append(current)
        current = current.child_with_descendant(node)
    return found


def _role(node: Node, around: list[Node]) -> MentionKind:
    while around and around[-1].type in _WRAPPERS:
        if around[-1].child_by_field_name("name") != node:
            return "use"
        node = around.pop()
    if not around or (parent := around.pop()).is_error:
        return "unclear"
    if node in parent.children_by_field_name("declarator"):
        is_function = False
        while around and parent.type.endswith("_declarator"):
            is_function |= parent.type == "function_declarator"
            parent = around.pop()
        # In a function, `T name(x);` is a variable.
        is_local = bool(around) and around[-1].type == "compound_statement"
        is_prototype = is_function and parent.type == "declaration" and not is_local
        return "prototype" if is_prototype else "definition"
    names_it = parent.type in _NAMING and parent.child_by_field_name("name") == node
    if names_it or parent.type in _BINDING:
        return "definition"
    statement = parent
    while around and not statement.type.endswith(("statement", "declaration")):
        callee = statement.child_by_field_name("function")
        if statement.is_error or (callee and _DECLARING_MACRO.fullmatch(callee.text or b"")):
            return "unclear"
        statement = around.pop()
    return "unclear" if statement.has_error else "use"

"""The problems that TOML and YAML files have in common.

A file with template signs (`{{`, `{%`, `<%`, `@NAME@`) gets only warnings. `${{ }}` is not one.
"""

import re

from backport.check.problem import Check, File, Problem, error_if

TEMPLATE = re.compile(rb"(?<!\$)\{\{|\{%|<%|(?<![\w@])@\w+@")


def invalid(
    file: File, check: Check, language: str, line: int | None, reason: str, certain: bool = True
) -> Problem:
    message = f"Not valid {language}: {reason}."
    # A file that parsed with its template signs in it is not a template.
    old = file.earlier
    parsed = old and TEMPLATE.search(old.content) and all(p.kind != "syntax" for p in check(old))
    if TEMPLATE.search(file.text_at(line) if parsed else file.content):
        certain, message = False, f"{message} It looks like a template."
    return Problem("syntax", error_if(certain), line, message, "syntax")

"""The problems that TOML and YAML files have in common."""

import re

from backport.check.problem import Check, File, Problem, error_if
from backport.model import UNCHECKED

TEMPLATE = re.compile(rb"(?<!\$)\{\{|\{%|<%|(?<![\w@])@\w+@")


def too_deep(file: File) -> Problem:
    return Problem(UNCHECKED, "warning", None, "Not checked: nested too deeply.", file.content)


def invalid(
    file: File, check: Check, language: str, line: int | None, reason: str, certain: bool = True
) -> Problem:
    message = f"Not valid {language}: {reason}."
    # A file that parsed with its template signs in it is no template.
    old = file.earlier
    proven = old and TEMPLATE.search(old.content) and all(p.kind != "syntax" for p in check(old))
    if TEMPLATE.search(file.text_at(line) if proven else file.content):
        certain, message = False, f"{message} It looks like a template."
    return Problem("syntax", error_if(certain), line, message, "syntax")

"""Finds the cause of a failure in a build's output."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_COMPILER_ERROR = re.compile(
    r"^\S.*?(?::\d+(?::\d+)?|\(\d+\)): (?:fatal |catastrophic )?error\b.*"
    r"|^.*(?:undefined reference to|multiple definition of|ld: cannot find) .*",
    re.MULTILINE,
)
# Build tools report these after the real error, or around it.
_OTHER_ERROR = re.compile(
    r"^(?:\w*(?:Error|Exception|NotFound)\b.*|.*\b(?:error|Error|fatal)\b.*|.*not found)$",
    re.MULTILINE,
)
_LONGEST = 400


def compiler_errors(output: str) -> list[str]:
    return [line[:_LONGEST] for line in _COMPILER_ERROR.findall(_COLOUR.sub("", output))]


def first_error(output: str) -> str:
    """Return the first compiler error, else the first line like an error, else the last line."""
    lines = _COLOUR.sub("", output).splitlines()
    # Commands are echoed, and may hold flags such as -Werror=...; tracebacks quote source.
    rest = "\n".join(x for x in lines if not x.startswith(("$ ", " ", "[")) and " -o " not in x)
    found: list[str] = compiler_errors(output) or _OTHER_ERROR.findall(rest) or lines[-1:] or [""]
    return found[0].strip()[:_LONGEST]

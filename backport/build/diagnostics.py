"""Finds the cause of a failure in a build's output."""

import re
from dataclasses import dataclass, field

from backport.phrases import without_colours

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
# Line numbers, offsets, temporary files, and the way from a build folder to the sources.
_INCIDENTAL = re.compile(r":\d+|\(\d+\)|\+?0x[0-9a-f]+|/tmp[^\s:'\"]*|(?<![\w.])\.\.?/")
_LONGEST = 400


@dataclass(frozen=True)
class CompileError:
    """Two errors are equal when they differ only in line numbers, or in the kind of quotes."""

    essence: str
    text: str = field(compare=False)

    @classmethod
    def of(cls, line: str) -> "CompileError":
        return cls(re.sub("[\u2018\u2019]", "'", _INCIDENTAL.sub("", line))[: _LONGEST // 2], line)


def compiler_errors(output: str) -> list[str]:
    return [line[:_LONGEST] for line in _COMPILER_ERROR.findall(without_colours(output))]


def first_error(output: str) -> str:
    """Return the first compiler error, else the first line like an error, else the last line."""
    lines = without_colours(output).splitlines()
    # Commands are echoed, and may hold flags such as -Werror=...; tracebacks quote source.
    rest = "\n".join(x for x in lines if not x.startswith(("$ ", " ", "[")) and " -o " not in x)
    found: list[str] = compiler_errors(output) or _OTHER_ERROR.findall(rest) or lines[-1:] or [""]
    return found[0].strip()[:_LONGEST]

"""Turns preprocessed CUDA into C++. Every line keeps its number."""

from __future__ import annotations

import itertools
import re
from typing import Iterator

_LITERAL = (
    r"""R"(?P<end>\w*)\((?s:.*?)\)(?P=end)"|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\[^'\n]+|\\')'"""
)
# The preprocessor puts line markers between the tokens of a macro that a system header defines.
_MARKER = r"(?m:^\#.*)"
_SPACE = rf"(?:\s|{_MARKER})*"
_SPACES = rf"(?:__host__|__device__)(?:{_SPACE}(?:__host__|__device__|inline|constexpr)\b)*"
_CONSTRUCT = re.compile(
    rf"""(?=[R"'\#<_aes\]v])(?:{_LITERAL}|{_MARKER}
    |(?P<launch><<<)
    |(?P<lambda>\]{_SPACE}{_SPACES}(?={_SPACE}[({{]))
    |\b(?P<spaces>{_SPACES})
    |\b(?P<kernel>__global__)\b
    |\b(?P<cast>void\s*\*\s*(?:\)|>\s*\())(?=\s*&?\s*(?:\w*::)*(?P<casted>\w+))
    |\b(?P<shared>(?:(?:extern|static|volatile)\b{_SPACE})*__shared__\b[^;]*;)
    |\b(?P<assembly>(?:asm|__asm__){_SPACE}(?:(?:volatile|__volatile__){_SPACE})?\())""",
    re.VERBOSE,
)
_TOKEN = re.compile(rf"{_LITERAL}|{_MARKER}|>>>|\w+|\S")
_MARKERS = re.compile(_MARKER)
# Either a constraint that only PTX has, or an instruction with its type, as in `add.f32`.
_PTX = re.compile(r'"[=+]?[fhl]"\s*\(|%[a-z]{3}|\b[a-z]\w+\.[a-z]\w*[ .;]|\b(?:trap|exit);')
_OPENING, _CLOSING = set("([{"), set(")]}")
_LONGEST_KERNEL_NAME = 2000
_LONGEST_HEAD = 20
"""In tokens, from `__global__` to the arguments."""
_OWN_COPY = '__attribute__((visibility("internal")))'
"""Marks a device function. Each file has its own, so the driver renames these symbols."""


class Unreadable(Exception):
    pass


def to_cpp(text: str) -> str:
    pieces: list[str] = []
    kernels: set[str] = set()
    done = count = 0
    while found := _CONSTRUCT.search(text, done):
        pieces.append(text[done : found.start()])
        done, new = found.end(), found[0]
        if found["launch"] and not text.endswith("operator", 0, found.start()):
            done = _end_of(text, done, ">>>")
            new = _launch(_take_kernel(pieces), text[found.end() : done - 3])
        elif found["lambda"]:
            new = re.sub("__host__|__device__", "", new)
        elif found["spaces"]:
            is_for_both = "__host__" in new
            new = new.replace("__host__", "").replace(
                "__device__", "" if is_for_both else _OWN_COPY
            )
        elif found["kernel"]:
            new = ""
            kernels.add(_kernels_name(text, done))
        elif found["casted"] in kernels:
            new += "(void*)(::emulator::KernelAddress)"
        elif found["shared"]:
            count += 1
            new = _shared(new, f"emulator_shared_{count}")
        elif found["assembly"]:
            end = _end_of(text, done, ")")
            if _PTX.search(_MARKERS.sub("", text[done:end])):
                new = '::emulator::unsupported("inline PTX")' + _lines(text[found.start() : end])
                done = end
        pieces.append(new)
    return "".join([*pieces, text[done:]])


def _lines(text: str) -> str:
    """Keep only the line breaks and the line markers."""
    return "\n".join(line if line.startswith("#") else "" for line in text.split("\n"))


def _outermost(text: str, start: int) -> Iterator[re.Match[str]]:
    """Yield the tokens that are in no brackets, with the closing one that has no partner."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if depth == 0:
            yield token
        depth += (token[0] in _OPENING) - (token[0] in _CLOSING)


def _end_of(text: str, start: int, last: str) -> int:
    for token in _outermost(text, start):
        if token[0] == last:
            return token.end()
    raise Unreadable(f"no `{last}` follows `{text[start : start + 40]}`")


def _kernels_name(text: str, start: int) -> str:
    """Find the name in the head that follows `__global__`, or return nothing."""
    words = (each[0] for each in _outermost(text, start) if each[0][0] != "#")
    last = ""
    for word in itertools.islice(words, _LONGEST_HEAD):
        if word in ("(", "<") and last.isidentifier() and last != "__attribute__":
            return last
        last = word
    return ""


def _take_kernel(pieces: list[str]) -> str:
    """Remove the expression that ends the text so far, such as `ops::add<float, (N > 2)>`."""
    text = ""
    while pieces and len(text) < _LONGEST_KERNEL_NAME:
        text = pieces.pop() + text
    line_start = text.rfind("\n", 0, max(0, len(text) - _LONGEST_KERNEL_NAME)) + 1
    tokens = [each for each in _TOKEN.finditer(text, line_start) if each[0][0] != "#"]
    words = [each[0] for each in tokens]
    at = len(words)
    while True:
        while words[at - 1] in (">", ">>>", "]"):
            at = _partner(words, at - 1)
        at = _partner(words, at - 1) if words[at - 1] == ")" else at - 1
        joint = next((j for j in ("::", "->", ".") if "".join(words[at - len(j) : at]) == j), "")
        at -= len(joint)
        is_name = words[at - 1].isidentifier() and words[at - 1] not in ("else", "do", "return")
        if not (joint and (is_name or words[at - 1] == ">")):
            break
    pieces.append(text[: tokens[at].start()])
    return text[tokens[at].start() :]


def _partner(words: list[str], closing: int) -> int:
    """Find the opening bracket. Inside round or square ones, `<` and `>` may be comparisons."""
    angles = others = 0
    for at in range(closing, -1, -1):
        others += (words[at] in _CLOSING) - (words[at] in _OPENING)
        if not others:
            angles += {">": 1, ">>>": 3, "<": -1}.get(words[at], 0)
        if not (angles or others):
            return at
    raise Unreadable(f"no kernel is named in `{' '.join(words[-20:])}`")


def _launch(kernel: str, configuration: str) -> str:
    call = f"[&](auto&... emulator_arguments) {{ {kernel}(emulator_arguments...); }}"
    return f"::emulator::launcher({call}, ::emulator::Configuration({configuration}))"


def _shared(declaration: str, holder: str) -> str:
    """Let a struct work out the type of each variable, and put them in the emulator's memory."""
    code = " ".join(_MARKERS.sub("", declaration).split())
    members = re.sub(r"\b(?:__shared__|__device__|extern|static)\b", "", code)
    is_dynamic = re.search(r"\bextern\b", code)
    if is_dynamic:
        members = re.sub(r"\[\s*\]", "[1]", members)
    form = "auto* const {} = ::emulator::shared_array" if is_dynamic else None
    form = form or "auto& {} = ::emulator::shared_variable"
    variables = (
        f"static {form.format(name)}<decltype({holder}::{name})>();" for name in _names(members)
    )
    return f"struct {holder} {{ {members} }}; {' '.join(variables)}{_lines(declaration)}"


def _names(declaration: str) -> Iterator[str]:
    name, depth = "", 0
    for token in _outermost(declaration, 0):
        depth += {"<": 1, ">": -1, ">>>": -3}.get(token[0], 0)
        if depth == 0 and token[0] in (",", ";"):
            yield name
        elif token[0].isidentifier() and token[0] != "__attribute__":
            name = token[0]

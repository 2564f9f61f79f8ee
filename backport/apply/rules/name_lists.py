"""Reads Python's imports and `__all__` as lists of names, and writes them in their own style."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator, Sequence

from backport.apply.rules.entries import ListEntry
from backport.diff.lines import Lines

_NOT_CODE = (tokenize.NL, tokenize.COMMENT, tokenize.ENCODING)
_OPENING = re.compile(rb"\s*(?:from\b.*?\bimport\b\s*\(?|__all__[^=]*=\s*[(\[])", re.DOTALL)
_CLOSING = {b"(": b")", b"[": b"]"}
_INDENT = b"    "
_USUAL_WIDTHS = (79, 80, 88, 100, 120)


class NameList(ListEntry, frozen=True):
    names: tuple[bytes, ...]
    """Such as `nms` or `nms as suppress`. Without quotes in `__all__`."""

    @property
    def indent(self) -> bytes:
        return _indent(self.lines[0])

    @property
    def comments(self) -> set[bytes]:
        return {line.partition(b"#")[2].strip() for line in self.lines} - {b""}


def _indent(line: bytes) -> bytes:
    return line[: len(line) - len(line.lstrip(b" \t"))]


def read(lines: Lines) -> list[NameList]:
    """Only these statements are parsed, so the file may use syntax newer than our Python's."""
    found = []
    try:
        for start, end, context in _candidates(lines):
            if parsed := _parse(b"".join(lines[start:end]).lstrip()):
                found.append(NameList(start, lines[start:end], context, *parsed))
    except (tokenize.TokenError, SyntaxError, ValueError, LookupError):
        return []
    return found


def _candidates(lines: Lines) -> Iterator[tuple[int, int, tuple[bytes, ...]]]:
    context: tuple[bytes, ...] = ()
    header = b""
    first = None
    for token in tokenize.tokenize(io.BytesIO(b"".join(lines)).readline):
        if token.type == tokenize.INDENT:
            context += (header,)
        elif token.type == tokenize.DEDENT:
            context = context[:-1]
        elif token.type == tokenize.NEWLINE and first:
            header = lines[first.start[0] - 1].strip()
            if header.startswith((b"def ", b"async def ", b"class ")):
                header = header.partition(b"(")[0]
            if first.string in ("from", "import", "__all__"):
                yield first.start[0] - 1, token.start[0], context
            first = None
        elif token.type not in (*_NOT_CODE, tokenize.NEWLINE):
            first = first or token


def _parse(text: bytes) -> tuple[str, tuple[bytes, ...]] | None:
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError):
        return None
    match statements:
        case [ast.ImportFrom(module, names, level)] if names[0].name != "*":
            return f"from {'.' * level}{module or ''}", tuple(
                ast.unparse(n).encode() for n in names
            )
        case [ast.Import() | ast.ImportFrom() as whole]:
            return ast.unparse(whole), (ast.unparse(whole).encode(),)
        case [ast.Assign([ast.Name()], value) | ast.AnnAssign(value=value)]:
            if isinstance(value, ast.List | ast.Tuple) and _OPENING.match(text):
                items = [e.value if isinstance(e, ast.Constant) else None for e in value.elts]
                texts = [item.encode() for item in items if isinstance(item, str)]
                if len(texts) == len(items) and all(re.fullmatch(rb"\w+", t) for t in texts):
                    return "__all__", tuple(texts)
    return None


def write(old: NameList, names: Sequence[bytes], width: int, model: NameList) -> Lines | None:
    """`old` with other names. None if that would cost one of its comments.

    A line that grows past `width` is wrapped as `model` is.
    """
    text = b"".join(old.lines)
    if not _OPENING.match(text) or b"\\" in text or b";" in text:
        return None
    quote = (b'"' if b'"' in text else b"'") if old.key == "__all__" else b""
    items = [quote + name + quote for name in names]
    if rows := _one_per_line(old):
        return _write_rows(old, rows, dict(zip(names, items, strict=True)))
    if len(old.lines) > 1:
        for limit in dict.fromkeys((width, *_USUAL_WIDTHS)):
            # A list that a formatter filled is filled again, and any other is edited in place.
            same = _wrap(old, [quote + name + quote for name in old.names], limit, old)
            if b"".join(same) == text:
                return _wrap(old, items, limit, old)
        return _edit_in_place(old, quote, items, width)
    return _wrap(old, items, width, model)


def _wrap(old: NameList, items: Sequence[bytes], width: int, model: NameList) -> Lines:
    text = b"".join(old.lines)
    opening = _OPENING.match(text)
    assert opening
    head = opening[0].rstrip()
    closing = _CLOSING.get(head[-1:], b"")
    if len(old.lines) == 1:
        code, sign, comment = text.rstrip().partition(b"#")
        note = code[len(code.rstrip()) :] + sign + comment
        single = b"," * (len(items) == 1 and old.key == "__all__" and closing == b")")
        line = head + b" " * (not closing) + b", ".join(items) + single + closing
        if len(line) <= width or note:
            return (line + note + b"\n",)
        if not closing:
            head, closing = head + b" (", b")"
    style = old if len(old.lines) > 1 else model
    if len(style.lines) > 1 and style.lines[0].rstrip()[-1:] in _CLOSING:
        inner = old.indent + (_indent(style.lines[1]).removeprefix(style.indent) or _INDENT)
        body = _fill(inner, inner, items, 0 if _one_per_line(style) else width)
        trailing = b"," * (b",)" in style.text or b",]" in style.text or len(items) == 1)
        return (head + b"\n", body + trailing + b"\n", old.indent + closing + b"\n")
    single = b"," * (len(items) == 1 and old.key == "__all__")
    return (_fill(head, b" " * len(head), items, width) + single + closing + b"\n",)


def _edit_in_place(old: NameList, quote: bytes, items: Sequence[bytes], width: int) -> Lines | None:
    text = b"".join(old.lines)
    opening = _OPENING.match(text)
    assert opening
    head, body = opening[0], text[opening.end() :]
    present = [quote + name + quote for name in old.names]

    def find(item: bytes) -> re.Match[bytes] | None:
        pattern = rb"(?m)(?:^|,)[ \t]*(%s)(?=\s*[,)\]#])" % re.escape(item)
        in_code = (
            m for m in re.finditer(pattern, body) if b"#" not in _line_up_to(body, m.start(1))
        )
        return next(in_code, None)

    for index, item in enumerate(items):
        if item not in present:
            neighbour = find(items[index - 1] if index else present[0])
            if not neighbour:
                return None
            at = neighbour.end(1) if index else neighbour.start(1)
            row = _line_up_to(head + body, len(head) + at) + body[at:].partition(b"\n")[0]
            fits = len(row) + len(b", ") + len(item) <= width
            gap = b", " if fits else b",\n" + _indent(old.lines[1])
            body = body[:at] + (gap + item if index else item + gap) + body[at:]
    for item in present:
        if item not in items:
            if not (found := find(item)):
                return None
            before, after = (
                body[: found.start(1)],
                re.sub(rb"^[ \t]*,[ \t]*", b"", body[found.end(1) :]),
            )
            if after.startswith(b"\n"):
                before = before.rstrip(b" \t").removesuffix(b"\n")
            body = before + after
    written = _parse((head + body).lstrip())
    if not written or [quote + name + quote for name in written[1]] != list(items):
        return None
    return (head + body,)


def _line_up_to(text: bytes, end: int) -> bytes:
    return text[text.rfind(b"\n", 0, end) + 1 : end]


def _fill(first: bytes, indent: bytes, items: Sequence[bytes], width: int) -> bytes:
    rows = [first + b"".join(items[:1])]
    for item in items[1:]:
        if len(rows[-1]) + len(b", ,") + len(item) <= width:
            rows[-1] += b", " + item
        else:
            rows[-1] += b","
            rows.append(indent + item)
    return b"\n".join(rows)


def _one_per_line(statement: NameList) -> dict[bytes, int]:
    """The line of each name, if each has a line to itself."""
    rows = {}
    for index, line in enumerate(statement.lines[1:-1], 1):
        if code := line.partition(b"#")[0].strip():
            rows[b" ".join(code.removesuffix(b",").strip(b"\"' ").split())] = index
    return rows if tuple(rows) == statement.names else {}


def _write_rows(old: NameList, rows: dict[bytes, int], items: dict[bytes, bytes]) -> Lines:
    first = min(rows.values())
    inner = _indent(old.lines[first])
    following: dict[int, list[bytes]] = {}
    index = first - 1
    for name, item in items.items():
        if name in rows:
            index = rows[name]
        else:
            following.setdefault(index, []).append(inner + item + b",\n")
    removed = {index for name, index in rows.items() if name not in items}
    lines = []
    for index, line in enumerate(old.lines):
        if index in following and index in rows.values():
            code = line.partition(b"#")[0].rstrip()
            line = code.removesuffix(b",") + b"," + line[len(code) :]
        lines += [line] * (index not in removed) + following.get(index, [])
    return tuple(lines)

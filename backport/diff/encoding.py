"""Takes line endings and the byte-order mark off a text, so that rules see one form."""

from __future__ import annotations

from codecs import BOM_UTF8
from typing import NamedTuple


class Form(NamedTuple):
    bom: bool
    crlf: bool
    """Every line ends in CRLF. Mixed endings stay as they are."""
    unterminated: bool

    @classmethod
    def of(cls, content: bytes) -> Form:
        return cls(
            content.startswith(BOM_UTF8),
            0 < content.count(b"\r\n") == content.count(b"\n"),
            content.removeprefix(BOM_UTF8)[-1:] not in (b"", b"\n"),
        )

    @classmethod
    def merged(cls, base: bytes, target: bytes, source: bytes) -> Form:
        """The target's form, with whatever the pick changed about it."""
        traits = zip(cls.of(base), cls.of(target), cls.of(source), strict=True)
        return cls(*(ours if old == theirs or not base else theirs for old, ours, theirs in traits))

    def restore(self, text: bytes) -> bytes:
        if self.unterminated:
            text = text.removesuffix(b"\n")
        if self.crlf:
            text = text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        return BOM_UTF8 * self.bom + text


def plain(content: bytes) -> bytes:
    form = Form.of(content)
    text = content.removeprefix(BOM_UTF8)
    return (text.replace(b"\r\n", b"\n") if form.crlf else text) + b"\n" * form.unterminated


def is_text(content: bytes) -> bool:
    """A Git LFS pointer is not: its lines describe one binary file, and belong together."""
    return b"\0" not in content and not content.startswith(b"version https://git-lfs.")

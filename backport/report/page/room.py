"""Lists and quotations that are cut to the room which a page has."""

import re
from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct

from backport.phrases import short
from backport.report.escape import fence, folded, prose, text
from backport.report.wording import first_lines

ICONS = {"good": "✅", "warning": "⚠️", "error": "❌", "neutral": "➖"}  # noqa: RUF001
_LONGEST_OPEN_DIFF = 15
_Item = TypeVar("_Item")


class Room(Struct, frozen=True):
    most_items: int
    most_lines: int
    most_characters: int

    def kept(self, items: Sequence[_Item]) -> Sequence[_Item]:
        return items[: self.most_items]

    def left_out(self, items: Sequence[object]) -> str:
        more = len(items) - self.most_items
        return f"… and {more} more." if more > 0 else ""

    def clip(self, value: str) -> str:
        kept = first_lines(value, self.most_lines)
        return kept if len(kept) <= self.most_characters else kept[: self.most_characters] + " …"

    def bullets(self, items: Sequence[str]) -> str:
        rows = "\n".join(list_item("-", item) for item in self.kept(items))
        return paragraphs(rows, self.left_out(items))

    def folded_list(self, summary: str, items: Sequence[str]) -> str:
        return folded(summary, self.bullets(items)) if items else ""

    def partly_folded(self, items: Sequence[str], most_open: int) -> str:
        rest = items[most_open:]
        more = self.folded_list(f"{len(rest)} more", rest)
        return paragraphs(self.bullets(items[:most_open]), more)

    def message(self, value: str) -> str:
        """Render the first line as text, and the rest, such as a compiler's output, as code."""
        first, _, rest = self.clip(value.strip()).partition("\n")
        return prose(first) + (f"\n{fence(rest)}" if rest else "")


def paragraphs(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks))


def list_item(marker: str, content: str) -> str:
    return f"{marker} " + re.sub(r"\n(?=.)", "\n" + " " * (len(marker) + 1), content)


def diff_block(lines: str) -> str:
    if not lines:
        return ""
    block = fence(lines, "diff")
    return folded("The diff", block) if lines.count("\n") > _LONGEST_OPEN_DIFF else block


def commit_link(sha: str) -> str:
    """Render a commit id as plain text, which a forge turns into a link."""
    return text(short(sha))

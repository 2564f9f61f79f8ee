"""Matches the lines of a source commit with those that its ports changed."""

from collections import Counter, defaultdict

from backport.plan.content import Part
from backport.plan.links import Link


class PortedLines:
    """The lines that some ports changed. Each can stand for one line of the source's commit."""

    def __init__(self, wanted: list[Part], ports: list[tuple[Link, list[Part]]]) -> None:
        self.used: set[Link] = set()
        paths = {part.file.path for part in wanted}
        self._lines: dict[Link, dict[tuple[str, bool], Counter[bytes]]] = {}
        for link, parts in ports:
            if any(link.port == seen.port for seen in self._lines):
                continue
            lines = self._lines[link] = defaultdict(Counter)
            for part in parts:
                # The port may have put a change in a file that the target moved it to.
                path = part.file.path if part.file.path in paths else ""
                lines[path, True].update(part.side(added=True))
                lines[path, False].update(part.side(added=False))

    def take(self, part: Part) -> float:
        """Use up the part's lines that a port changed too, and return their share."""
        is_added = bool(part.side(added=True))
        wanted = part.side(is_added)
        found = 0
        for line in wanted:
            for link, lines in self._lines.items():
                counts = lines.get((part.file.path, is_added)) or lines.get(("", is_added))
                if counts and counts[line] > 0:
                    counts[line] -= 1
                    found += 1
                    self.used.add(link)
                    break
        return found / len(wanted) if wanted else 0.0

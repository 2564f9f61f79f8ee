"""Finds the line that is most like another one, without comparing it with every line."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from backport.diff.lines import similarity, without_space, words


class SimilarLines:
    """Lines that are searched many times. A match has a `similarity` of at least `least`."""

    def __init__(self, lines: Iterable[bytes], least: float) -> None:
        self.lines, self._least = list(lines), least
        self._places: dict[bytes, set[int]] = defaultdict(set)
        for place, line in enumerate(self.lines):
            for key in _keys(line):
                self._places[key].add(place)
        self.most_like = cache(self._most_like)
        """The first of the best matches, or None."""

    def _most_like(self, line: bytes) -> bytes | None:
        holders = sorted((self._places.get(key, set()) for key in _keys(line)), key=len)
        scores: dict[int, float] = {}
        best = self._least
        for tried, places in enumerate(holders):
            # The other lines lack the rarest words, and so cannot score more than this.
            left = len(holders) - tried
            if 2 * left / (len(holders) + left) < best:
                break
            for place in places.difference(scores):
                scores[place] = similarity(line, self.lines[place])
                best = max(best, scores[place])
        first = min((place for place, score in scores.items() if score == best), default=None)
        return None if first is None else self.lines[first]


def _keys(line: bytes) -> list[bytes]:
    return words([line]) or [without_space(line)]

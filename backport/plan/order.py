"""Puts commits in history order."""

from collections.abc import Sequence
from functools import cached_property

from backport.corners import Pick
from backport.git import Repo
from backport.git.commands import input_lines


class HistoryOrder:
    """Parents before children. Commits in the target's own history go first."""

    def __init__(self, repo: Repo, tips: Sequence[str], base: str) -> None:
        self._repo = repo
        self._revisions = [*reversed(tips), f"^{base}"]

    @cached_property
    def _positions(self) -> dict[str, int]:
        revisions = input_lines(self._revisions)
        shas = self._repo.text("rev-list", "--topo-order", "--reverse", "--stdin", input=revisions)
        return {sha: index for index, sha in enumerate(shas.split())}

    def sort(self, shas: Sequence[str]) -> list[str]:
        if len(shas) < 2:
            return list(shas)
        return sorted(shas, key=lambda sha: self._positions.get(sha, -1))

    def merge(self, picks: Sequence[Pick], more: Sequence[Pick]) -> list[Pick]:
        if not more:
            return list(picks)
        by_id: dict[str, Pick] = {pick.commit.sha: pick for pick in picks}
        for pick in more:
            by_id.setdefault(pick.commit.sha, pick)
        return [by_id[sha] for sha in self.sort(list(by_id))]

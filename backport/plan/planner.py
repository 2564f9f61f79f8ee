"""The plan for one target, confirmed by a trial pick."""

from dataclasses import dataclass

from backport.apply import Pick, Series, apply_series
from backport.check import check
from backport.config import Config
from backport.git import Repo
from backport.model import Finding, RelatedCommit
from backport.plan.selection import Selection, select


@dataclass(frozen=True)
class Plan:
    picks: list[Pick]
    series: Series
    """With `findings`, the last trial of exactly these picks."""
    findings: list[Finding]
    prerequisites: list[RelatedCommit]
    fixes: list[RelatedCommit]
    notes: list[str]


def make_plan(repo: Repo, selection: Selection, source: str, base: str, config: Config) -> Plan:
    chosen = select(repo, selection, source, base, config)
    picks = chosen.picks
    series = apply_series(repo, picks, base, config.resolve)
    findings = [] if series.stop else check(repo.tree(base), repo.tree(series.tree))
    return Plan(picks, series, findings, [], [], chosen.notes)

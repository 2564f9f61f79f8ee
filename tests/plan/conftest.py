from types import SimpleNamespace

import pytest
from msgspec import structs

from backport.check import check
from backport.config import Config
from backport.plan.planner import make_plan
from backport.plan.selection import Selection
from backport.plan.trials import Trials


@pytest.fixture
def plan(project):
    """Plans from master to 2.x, and gives the plan with the result of applying it."""

    def run(*revisions, resolve="none", **choices):
        with project.open() as repo:
            trials = Trials(repo, repo.resolve("2.x"), resolve)
            selection = Selection(revisions, **choices)
            made = make_plan(trials, selection, repo.resolve("master"), Config(resolve=resolve))
            series = trials.series(made.picks)
            findings = []
            if made.picks and not series.stop:
                source = repo.tree(made.picks[-1].commit.tree)
                findings = check(repo.tree(trials.base), repo.tree(series.tree), [source])
            return SimpleNamespace(**structs.asdict(made), series=series, findings=findings)

    return run

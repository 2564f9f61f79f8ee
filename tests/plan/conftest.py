from types import SimpleNamespace

import pytest
from msgspec import structs

from backport.config import Config
from backport.plan.planner import make_plan
from backport.plan.selection import Selection
from backport.plan.trials import Trials


@pytest.fixture
def plan(project):
    """Plans from master to 2.x, and gives the plan with the result of applying it."""

    def run(*revisions, resolve="none", **choices):
        with project.open() as repo:
            trials, selection = (
                Trials(repo, repo.resolve("2.x"), resolve),
                Selection(revisions, **choices),
            )
            made = make_plan(trials, selection, repo.resolve("master"), Config(resolve=resolve))
            series = trials.series(made.picks)
            findings = [] if series.stop else trials.findings(made.picks, series.tree)
            return SimpleNamespace(**structs.asdict(made), series=series, findings=findings)

    return run

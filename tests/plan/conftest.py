import pytest

from backport.config import Config
from backport.plan.planner import make_plan
from backport.plan.selection import Selection


@pytest.fixture
def plan(project):
    """Plans from master to 2.x."""

    def run(*revisions, resolve="none", **choices):
        with project.open() as repo:
            source, base = repo.resolve("master"), repo.resolve("2.x")
            selection = Selection(revisions, **choices)
            return make_plan(repo, selection, source, base, Config(resolve=resolve))

    return run

import pytest

from backport.git import Repo


@pytest.fixture
def repo(project):
    with Repo.open(project.root) as opened:
        yield opened

import pytest

from tests.parity import toy


@pytest.fixture
def library(project, monkeypatch):
    """Both branches have the op `twice`."""
    toy.start_quickly(monkeypatch)
    toy.search_briefly(project)
    project.fork(toy.SKELETON | toy.op("twice"))
    return project

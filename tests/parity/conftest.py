import pytest

from tests.parity import toy


@pytest.fixture
def library(project):
    """Both branches have the op `twice`."""
    project.fork(toy.SKELETON | toy.op("twice"))
    return project

import pytest

from backport import secrets
from tests.pick.conftest import me
from tests.resolver.scripted import Script

__all__ = ["me"]

BASE = "def f(x):\n    return x + 1\n"


@pytest.fixture(autouse=True)
def no_keys_from_other_tests(monkeypatch):
    monkeypatch.setattr(secrets, "_resolver_keys", set())


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path / "script")


@pytest.fixture
def fix(me):
    """A commit that conflicts with 2.x in `lib/m.py`."""
    me.fork({"lib/__init__.py": "", "lib/m.py": BASE})
    me.commit("Return a float", {"lib/m.py": BASE.replace("x + 1", "float(x) + 1")}, on="2.x")
    return me.commit("Fix f\n\nIt was negative.", {"lib/m.py": BASE.replace("x + 1", "abs(x + 2)")})

import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import Project

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def isolate(tmp_path, monkeypatch):
    """Keeps the developer's git config, tokens, caches and CI variables out of a test."""
    folder = tmp_path / "home"
    folder.mkdir()
    (folder / ".gitconfig").write_text(
        "[user]\nname = Maintainer\nemail = maintainer@example.invalid\n"
        "[init]\ndefaultBranch = master\n"
    )
    foreign = ("GIT_", "GH_", "GITHUB_", "GITEA_", "FORGEJO_", "XDG_", "BACKPORT_CACHE")
    for name in list(os.environ):
        if name.startswith(foreign) or name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
            monkeypatch.delenv(name)
    monkeypatch.setenv(
        "CCACHE_DIR", os.environ.get("CCACHE_DIR", os.path.expanduser("~/.cache/ccache"))
    )
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return folder


@pytest.fixture
def home(tmp_path, monkeypatch):
    return isolate(tmp_path, monkeypatch)


@pytest.fixture
def project(home, tmp_path):
    """A clone with a bare remote. Both have `master` and `2.x` at one first commit."""
    return Project.create(tmp_path)

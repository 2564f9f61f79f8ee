import shutil

import pytest

from tests.pick.maintainer import Maintainer
from tests.support.project import Project


@pytest.fixture
def me(home, tmp_path, tmp_path_factory):
    """A maintainer in a clone. Both branches have `notes.txt` and `other.txt`, of 30 lines."""
    template = tmp_path_factory.getbasetemp() / "maintainer"
    with (home / ".gitconfig").open("a") as config:
        # Each saves a process or a dozen files, many times a test.
        config.write(
            "[init]\ntemplateDir =\n[maintenance]\nauto = false\n[receive]\nautoGc = false\n"
        )
    if not template.exists():
        Maintainer.start(Project.create(template))
    shutil.copytree(template, tmp_path, dirs_exist_ok=True)
    me = Maintainer(tmp_path / "clone", tmp_path / "remote.git")
    me.git("remote", "set-url", "origin", me.remote)
    return me

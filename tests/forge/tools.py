"""Programs and files that `make test` brings. CI must have them; others may not."""

import os
import shutil
import sys
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / ".venv" / "tools"
API_DESCRIPTION = TOOLS / "github-api.json"


def absent(what):
    message = f"{what} is not installed; `make test` installs it"
    if os.environ.get("CI"):
        pytest.fail(message)
    pytest.skip(message)


def program(name):
    folders = [str(TOOLS / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(folders)) or absent(name)

"""Installs this project as a user does, offline, from the wheels that `make test` has fetched."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.project import Run

ROOT = Path(__file__).parents[2]
WHEELS = ROOT / ".venv" / "wheels"
# pip is told to leave bytecode to the first import, which compiles only what is used.
_NOT_INHERITED = ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH", "BACKPORT_TORCH_NPU")


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@dataclass
class Installed:
    commands: Path
    """The folder that the user puts on PATH."""
    python: Path

    def run(self, *command, cwd):
        """No package or command of the checkout's environment is in reach."""
        folders = [folder for folder in os.get_exec_path() if not _is_ours(Path(folder))]
        env = _inherited()
        env["PATH"] = os.pathsep.join([str(self.commands), *folders])
        done = subprocess.run(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return Run(done.returncode, done.stdout, done.stderr)


def _inherited():
    return {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}


def _is_ours(folder):
    return folder in (ROOT / ".venv/bin", Path(sys.prefix) / "bin")


def _offline():
    # The constraints keep torch at the build that the other tests use.
    pins = ROOT / "requirements" / "run.txt"
    settings = {"NO_INDEX": "1", "FIND_LINKS": WHEELS.as_uri(), "CONSTRAINT": pins.as_uri()}
    return _inherited() | {f"PIP_{name}": value for name, value in settings.items()}


def pip(requirement, folder):
    succeed(sys.executable, "-m", "venv", "--without-pip", folder)
    python = folder / "bin" / "python"
    command = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]
    succeed(*command, requirement, cwd=folder, env=_offline())
    return Installed(folder / "bin", python)


def pipx(requirement, folder):
    env = _offline() | {
        "PIPX_HOME": str(folder),
        "PIPX_BIN_DIR": str(folder / "bin"),
        "PIPX_SHARED_LIBS": str(ROOT / ".venv/cache/pipx"),
        "PIPX_DEFAULT_BACKEND": "pip",
    }
    command = [sys.executable, "-m", "pipx", "install", "--pip-args=--no-compile"]
    succeed(*command, requirement, cwd=folder, env=env)
    return Installed(folder / "bin", folder / "venvs/op-backport/bin/python")

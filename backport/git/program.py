"""Starts git. Only a fetch or a push loads GitPython, whose import is a tenth of a short run."""

import os
import re
import subprocess
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from backport.errors import GitError

OLDEST_GIT = (2, 38)
_INSTALL = "Install git 2.38 or newer."
_IN_ENGLISH = {"LANGUAGE": "C", "LC_ALL": "C"}


def _git() -> str:
    return os.environ.get("GIT_PYTHON_GIT_EXECUTABLE", "git")


def require_version() -> None:
    try:
        printed = subprocess.run([_git(), "version"], capture_output=True, text=True).stdout
    except OSError as error:
        raise GitError("git was not found.", _INSTALL) from error
    if not (found := re.search(r"(\d+)\.(\d+)(\.\d+)*", printed)):
        raise GitError("git does not run.", _INSTALL)
    if (int(found[1]), int(found[2])) < OLDEST_GIT:
        raise GitError(f"git {found[0]} is too old.", _INSTALL)


def start(
    command: str, args: Sequence[str], cwd: Path, env: Mapping[str, str], without: Collection[str]
) -> "subprocess.Popen[bytes]":
    """Start git with pipes. `env` is added to our variables, after those in `without` are gone."""
    unset = [f"-u{name}" for name in without if name in os.environ and name not in env]
    words = [*(["env", *unset] if unset else []), _git(), *args]
    pipe = subprocess.PIPE
    if command not in ("fetch", "push"):
        env = {**os.environ, **_IN_ENGLISH, **env}
        return subprocess.Popen(words, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe)
    from git.cmd import Git

    running = Git(cwd).execute(words, as_process=True, istream=pipe, env=env)
    # Otherwise GitPython stops the process as soon as its wrapper is dropped.
    process, running.proc = running.proc, None
    assert process
    return process

"""The folder that a command runs in, which goes away if it is a finished pick's worktree."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from backport.cli._output import StderrProgress

if TYPE_CHECKING:
    from backport.pipeline.workspace import Workspace


@contextmanager
def open_workspace(*, read_only: bool) -> Iterator["Workspace"]:
    """The workspace around the current folder, or around where the shell says that it was."""
    try:
        here = Path.cwd()
    except FileNotFoundError:
        gone = Path(os.environ.get("PWD", os.sep))
        here = next(folder for folder in (*gone.parents, Path(os.sep)) if folder.is_dir())
        os.chdir(here)
    from backport.pipeline.workspace import Workspace

    progress = StderrProgress()
    with Workspace.open(here, progress, read_only) as workspace:
        home = workspace.checkout or workspace.repo.git_dir
        if here.is_relative_to(workspace.state_dir):
            os.chdir(home)
        yield workspace
        if not here.exists():
            progress.note(f"This folder is gone. To leave it: cd {shlex.quote(str(home))}")

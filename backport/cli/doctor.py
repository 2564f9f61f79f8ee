import sys
from itertools import chain
from pathlib import Path

import click

from backport.cli import _options
from backport.errors import BackportError

_COLOURS = {"ok": "green", "optional": "yellow", "problem": "red"}


@click.command("doctor", short_help="Check that this machine and this clone are ready.")
@_options.python_option
def command(python: str | None) -> None:
    """Check git, the remote, the token, the interpreter, compilers, devices and CI's settings.

    \b
    Example:
      backport doctor --python ~/envs/project/bin/python
    """
    from backport.ci.doctor import examine_ci
    from backport.pipeline.doctor import examine
    from backport.pipeline.workspace import Workspace

    code = 0
    with Workspace.open(Path.cwd(), read_only=True) as workspace:
        for found in chain(examine(workspace, python), examine_ci(workspace)):
            state = click.style(f"{found.state:8}", fg=_COLOURS[found.state])
            click.echo(f"{state}  {found.topic:9}  {found.finding}")
            if found.next_step:
                click.echo(f"{'':21}{found.next_step}")
            if found.state == "problem":
                code = BackportError.exit_code
    sys.exit(code)

"""`backport status`."""

import shlex

import click

from backport.cli import _options


@click.command("status", short_help="List the picks that wait for a conflict to be resolved.")
@_options.json_option
def command(as_json: bool) -> None:
    """List the paused picks, and how to go on with each.

    \b
    Example:
      backport status
    """
    from backport.cli._output import show_json
    from backport.cli._place import open_workspace
    from backport.model import SCHEMA
    from backport.report.wording import one_line, printable

    with open_workspace(read_only=True) as workspace:
        from backport.pipeline.resume import status

        pauses = status(workspace)
    if as_json:
        show_json({"schema": SCHEMA, "paused": pauses})
        return
    if not pauses:
        click.echo("No pick is paused.")
    for pause in pauses:
        if not (pause.source and pause.head_branch):
            click.echo(printable(str(pause.error)))
            continue
        which = f" --branch={shlex.quote(pause.head_branch)}" if len(pauses) > 1 else ""
        lines = [
            f"{pause.branch}: paused at commit {pause.position} of {pause.of}, "
            f"{pause.source[:9]} {pause.subject}",
            *(f"  conflicted: {one_line(path)}" for path in pause.unmerged),
            f"  cd {shlex.quote(pause.worktree)}",
            f"  backport pick --continue{which}",
            f"  backport pick --abort{which}",
        ]
        click.echo(printable("\n".join(lines)))

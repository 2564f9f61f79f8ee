import shlex

import click

from backport.cli import _options, _output, _workspace


@click.command("status", short_help="List the picks that wait for a conflict to be resolved.")
@_options.json_option
def command(as_json: bool) -> None:
    """List the paused picks, and how to continue each.

    \b
    Example:
      backport status
    """
    from backport.report.wording import one_line, printable

    with _workspace.open_for_pause(read_only=True) as workspace:
        from backport.pipeline.resume import status

        pauses = status(workspace)
    if as_json:
        _output.show_document(paused=pauses)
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
            f"  backport pick --skip{which}",
            f"  backport pick --abort{which}",
        ]
        click.echo(printable("\n".join(lines)))

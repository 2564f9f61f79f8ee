"""`backport demo`."""

import shutil
import sys
from pathlib import Path

import click

from backport.errors import BackportError, UsageError


@click.command("demo", short_help="Watch one backport pass and one be stopped.")
@click.option(
    "--keep",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Make the repository and the reports in this new folder. Default: in the cache.",
)
def command(keep: Path | None) -> None:
    """Run the real pipeline twice on a scratch repository. Needs the `ops` extra and a compiler.

    \b
    Example:
      backport demo --keep /tmp/backport-demo
    """
    from backport import cache
    from backport.cli._output import StderrProgress, show
    from backport.demo.story import write_history
    from backport.pipeline.pick import PickRequest, pick
    from backport.pipeline.workspace import Workspace

    if keep and keep.exists() and any(keep.iterdir()):
        raise UsageError(f"{keep} is not empty.", "Give --keep a new folder.")
    folder = keep or cache.root().parent / "demo"
    if not keep:
        shutil.rmtree(folder, ignore_errors=True)
    clone, acts = write_history(folder)
    click.echo(f"Made a repository with master, a diverged 2.x and a bare remote in {folder}")
    for number, act in enumerate(acts, start=1):
        click.secho(f"\n{number}. {act.introduction}", bold=True)
        click.echo(f"$ backport pick {act.commit[:9]}\n")
        reports = str(folder / "reports" / act.name)
        request = PickRequest(revisions=(act.commit,), python=sys.executable, report_dir=reports)
        with Workspace.open(clone, StderrProgress()) as workspace:
            report = pick(workspace, request)
        show(report)
        target = report.targets[0]
        if target.status != act.expected or target.error or "parity" not in target.stages:
            raise BackportError(
                f"The demo expected parity to give `{act.expected}`.", "The report above says why."
            )
    click.echo(f"\nThe first became a pull request; the second was not pushed. See {folder}")

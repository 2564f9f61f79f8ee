"""`backport publish`."""

from pathlib import Path

import click

from backport.cli._options import (
    complete_device,
    json_option,
    pull_request_options,
    report_dir_option,
)


@click.command("publish", short_help="Merge report folders, push, and open the pull request.")
@click.argument(
    "folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option(
    "--expect",
    "expected",
    metavar="DEVICE",
    multiple=True,
    shell_complete=complete_device,
    help="A device that should have run. If no folder has it, it is shown as not run.",
)
@pull_request_options
@report_dir_option
@json_option
def command(
    folders: tuple[Path, ...],
    expected: tuple[str, ...],
    draft: bool,
    labels: tuple[str, ...],
    reviewers: tuple[str, ...],
    assignees: tuple[str, ...],
    report_dir: Path | None,
    as_json: bool,
) -> None:
    """Merge report folders, push the backport and open or update its pull request.

    Each DIR is a --report-dir of `pick` or `verify`. All must be for the same tree. Evidence that
    an open pull request already shows is kept. None of the project's code is run.

    \b
    Examples:
      backport publish picked on-cpu on-cuda --expect npu
      backport publish on-npu
    """
    from backport.cli._output import StderrProgress, finish
    from backport.pipeline.outcome import prepare_report_dir, write_report
    from backport.pipeline.publish import PublishRequest, publish_reports
    from backport.pipeline.request import PickRequest
    from backport.pipeline.workspace import Workspace

    flags = PickRequest(draft=draft, labels=labels, reviewers=reviewers, assignees=assignees)
    with Workspace.open(Path.cwd(), StderrProgress()) as workspace:
        prepare_report_dir(report_dir, folders)
        published = publish_reports(workspace, PublishRequest(folders, expected, flags))
        report = write_report(workspace.repo, published, report_dir)
    finish(report, as_json, report_dir)

"""`backport verify`."""

from pathlib import Path
from typing import Any

import click

from backport.cli import _options


@click.command("verify", short_help="Build and test a backport that already exists.")
@click.argument("range", required=False)
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option(
    "-b",
    "--branch",
    metavar="BRANCH",
    shell_complete=_options.complete_branch,
    help="The release branch, if RANGE names none.",
)
@_options.source_option
@click.option(
    "--on",
    "devices",
    multiple=True,
    metavar="DEVICE",
    shell_complete=_options.complete_device,
    help="Run on this device only; repeatable. Default: all that are present.",
)
@click.option(
    "--picked",
    type=click.Path(exists=True, file_okay=False),
    help="Verify the commits in this report folder.",
)
@click.option("--fresh", is_flag=True, help="Run again even if the evidence is cached.")
@_options.python_option
@_options.all_tests_option
@_options.report_dir_option
@_options.json_option
def command(as_json: bool, report_dir: Path | None, **flags: Any) -> None:
    """Audit, build and test parity for an existing backport, such as one made by hand.

    RANGE is RELEASE..BACKPORT or a branch, and defaults to HEAD. Without SOURCE, the originals are
    found from trailers and PR numbers.

    \b
    Examples:
      backport verify 2.x..my-backport
      backport verify backport/2.x/422816e --on npu --report-dir npu-report
    """
    from backport.cli._output import StderrProgress, finish
    from backport.pipeline.verify import VerifyRequest, verify
    from backport.pipeline.workspace import Workspace

    request = VerifyRequest(**flags, report_dir=str(report_dir) if report_dir else None)
    with Workspace.open(Path.cwd(), StderrProgress()) as workspace:
        report = verify(workspace, request)
    finish(report, as_json, report_dir)

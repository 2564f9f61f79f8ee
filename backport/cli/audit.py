"""`backport audit`."""

from pathlib import Path

import click

from backport.cli import _options


@click.command("audit", short_help="Find what a backport made by hand lost, broke or added.")
@click.argument("range_", metavar="RANGE")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@_options.source_option
@_options.report_dir_option
@_options.json_option
def command(
    range_: str,
    sources: tuple[str, ...],
    source: str | None,
    report_dir: Path | None,
    as_json: bool,
) -> None:
    """Give every hunk of the source commits a fate in the backport RANGE, and run the checks.

    RANGE is RELEASE..BACKPORT, squashed or not. Each SOURCE is a commit or a range. Without any,
    they are found from cherry-pick trailers, PR numbers and subjects. Nothing is built. The exit
    code is 1 if a hunk was lost or a check fails.

    \b
    Examples:
      backport audit 2.x..my-backport
      backport audit 2.x..my-backport 422816e a5db5f6
      backport audit HEAD~1..HEAD --from main --json
    """
    from backport.cli._output import StderrProgress, finish
    from backport.pipeline.audit import audit
    from backport.pipeline.outcome import prepare_report_dir, write_report
    from backport.pipeline.workspace import Workspace

    with Workspace.open(Path.cwd(), StderrProgress(), read_only=True) as workspace:
        prepare_report_dir(report_dir)
        results = audit(workspace, range_, sources, source)
        report = write_report(workspace.repo, [results], report_dir)
    finish(report, as_json, report_dir)

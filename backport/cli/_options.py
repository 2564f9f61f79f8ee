"""Options that several commands share."""

import os
from pathlib import Path

import click

JSON_KEY = "backport.json"


def _remember_json(ctx: click.Context, _: click.Parameter, wanted: bool) -> bool:
    # The error boundary must print a document too.
    ctx.meta[JSON_KEY] = wanted
    return wanted


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_remember_json, help="Print one JSON document."
)
source_option = click.option(
    "--from",
    "source",
    metavar="BRANCH",
    help="The development branch. Default: the remote's default branch.",
)
report_dir_option = click.option(
    "--report-dir",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Write report.json, report.md, junit.xml, logs and a bundle of the commits here.",
)
python_option = click.option(
    "--python",
    metavar="PATH",
    # Not resolved: a virtual environment's interpreter is a link that must not be followed.
    callback=lambda _, __, path: path and (os.path.abspath(path) if os.sep in path else path),
    help="The interpreter that builds and tests the project.",
)
all_tests_option = click.option(
    "--all-tests", is_flag=True, help="Run every test, not only those that the change affects."
)

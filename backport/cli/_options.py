"""Options that several commands share."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from backport.errors import BackportError

_Command = TypeVar("_Command", bound=Callable[..., Any])

JSON_KEY = "backport.json"
QUIET_KEY = "backport.quiet"


def _remember_json(ctx: click.Context, _: click.Parameter, wanted: bool) -> bool:
    # The error boundary must print a document too.
    ctx.meta[JSON_KEY] = wanted
    return wanted


def _be_quiet(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        ctx.meta[QUIET_KEY] = True


def _be_verbose(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from backport.cli._verbose import commands_shown

        ctx.with_resource(commands_shown())


def _anchor(_: click.Context, __: click.Parameter, program: str | None) -> str | None:
    from backport.pipeline.request import program_path

    return program and program_path(program)


def complete_branch(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    from backport.pipeline.workspace import Workspace

    with suppress(BackportError), Workspace.open(Path.cwd(), read_only=True) as workspace:
        return [name for name in workspace.known_branches() if name.startswith(start)]
    return []


def complete_device(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    from backport.source.devices import DEVICE_OF_WORD

    return sorted({name for name in DEVICE_OF_WORD.values() if name.startswith(start)})


LOUDNESS = tuple(
    click.Option(names, is_flag=True, expose_value=False, callback=callback, help=text)
    for names, callback, text in (
        (["-v", "--verbose"], _be_verbose, "Show each command that is run."),
        (["-q", "--quiet"], _be_quiet, "Show only the result and errors."),
    )
)
"""Every command takes these, before or after its name."""

json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_remember_json, help="Print one JSON document."
)
source_option = click.option(
    "--from",
    "source",
    metavar="BRANCH",
    shell_complete=complete_branch,
    help="The development branch. Default: the remote's default branch.",
)
op_option = click.option(
    "--op", "ops", multiple=True, metavar="NAME", help="The commits of this op; repeatable."
)
device_option = click.option(
    "--device",
    "devices",
    multiple=True,
    metavar="DEVICE",
    shell_complete=complete_device,
    help="The commits of this device; repeatable.",
)
report_dir_option = click.option(
    "--report-dir",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Write report.json, report.md, junit.xml, logs and a bundle of the commits here.",
)
python_option = click.option(
    "--python",
    metavar="PATH",
    callback=_anchor,
    help="The interpreter that builds and tests the project.",
)
all_tests_option = click.option(
    "--all-tests", is_flag=True, help="Run every test, not only those that the change affects."
)


def pull_request_options(command: _Command) -> _Command:
    options = (
        click.option("--draft", is_flag=True, help="Keep the PR a draft even if it is ready."),
        click.option(
            "-l", "--label", "labels", multiple=True, metavar="NAME", help="Label the PR."
        ),
        click.option(
            "--reviewer", "reviewers", multiple=True, metavar="NAME", help="Ask for a review."
        ),
        click.option(
            "--assignee", "assignees", multiple=True, metavar="NAME", help="Assign the PR."
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command

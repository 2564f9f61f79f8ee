"""Reads the lines of the sync workflow: a branch, and then the flags that choose its commits."""

import shlex
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from backport.errors import UsageError

if TYPE_CHECKING:
    from backport.pipeline.sync.request import SyncRequest

# Other jobs build and publish, and they would not know of any flag but these and the filters.
_FOR_THE_PICK = ("source", "group", "with_prerequisites", "with_fixes", "resolve", "fresh")
_EXAMPLE = "Write it as: 2.x --fixes --since '3 months'"


def requests_in(text: str) -> list["SyncRequest"]:
    """Make a request of each line that is not empty or a comment. No shell sees them."""
    from backport.ci.task import Task

    lines = filter(None, map(str.strip, text.removeprefix("\ufeff").splitlines()))
    requests = [_request(line) for line in lines if not line.startswith("#")]
    if not requests:
        raise UsageError("No line names a branch to sync.", _EXAMPLE)
    if len({Task("sync", branches=each.branches).name for each in requests}) < len(requests):
        raise UsageError("Two lines sync the same branch.", "Keep one line for each branch.")
    return requests


def _request(line: str) -> "SyncRequest":
    from backport.cli.sync import command
    from backport.config.branches import is_pattern
    from backport.pipeline.sync.request import SyncRequest
    from backport.plan.filters import Filters

    try:
        branch, *flags = shlex.split(line)
        if not branch or branch.startswith("-") or is_pattern(branch):
            raise UsageError(f"{line!r} does not begin with the name of a branch.", _EXAMPLE)
        context = click.Command("sync", params=command.params, add_help_option=False).make_context(
            "sync", flags
        )
    except (ValueError, click.ClickException) as error:
        why = error.format_message() if isinstance(error, click.ClickException) else f"{error}."
        raise UsageError(f"{line!r} is not a line for sync: {why}", _EXAMPLE) from None
    allowed = (*Filters.__struct_fields__, *_FOR_THE_PICK)
    for option in command.params:
        is_given = context.get_parameter_source(str(option.name)) == ParameterSource.COMMANDLINE
        if is_given and option.name not in allowed:
            raise UsageError(
                f"{'/'.join(option.opts + option.secondary_opts)} cannot be used in {line!r}.",
                "A line only chooses commits. How they are built and published is in the config.",
            )
    return SyncRequest(branches=(branch,), **{name: context.params[name] for name in allowed})

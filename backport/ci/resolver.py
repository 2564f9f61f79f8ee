"""Where the resolver runs in CI: only in the `pick` job, whose token cannot write."""

from collections.abc import Sequence

from msgspec.structs import replace

from backport.config import Config
from backport.pipeline.workspace import Workspace


def allow_resolver_in(step: str, workspace: Workspace) -> None:
    """Turn the resolver off for the step `all`, which shares its machine with the write token."""
    config = workspace.config
    if step != "all" or not has_resolver(config):
        return
    workspace.progress.note("The resolver does not run with `step: all`. Use a job for each step.")
    tables = {
        name: {key: value for key, value in table.items() if key != "resolver"}
        for name, table in config.branch.items()
    }
    workspace.config = replace(
        config, resolver=replace(config.resolver, command=None), branch=tables
    )


def has_resolver(config: Config) -> bool:
    return any(each.resolver.command for each in (config, *map(config.for_branch, config.branch)))


def key_fields(keys: Sequence[str]) -> dict[str, str]:
    """Return the lines of the workflows that take the keys to the pick step, and to no other."""
    values = [f"{key}: ${{{{ secrets.{key} }}}}" for key in keys]
    return {
        "KEYSDECLARED": "\n".join(f"      {key}:\n        required: false" for key in keys),
        "KEYSPASSED": "\n".join(f"      {value}" for value in values),
        "KEYSUSED": "\n          ".join(["        env:", *values]) if keys else "",
    }


def next_steps(config: Config) -> list[str]:
    """Say what the user must still do for the resolver to run in CI."""
    steps = (
        ["Add a step that installs the resolver to the pick job."] if has_resolver(config) else []
    )
    if keys := config.resolver.keys:
        steps.append(f"Add the resolver's keys as repository secrets: {', '.join(keys)}.")
    return steps

import re
from pathlib import Path

import click

from backport.errors import UsageError


@click.command("init")
@click.option(
    "--action", metavar="OWNER/NAME@COMMIT", help="A copy of backport's repository on the forge."
)
@click.option("--package", metavar="URL", help="What pip installs backport from on the runners.")
@click.option(
    "--runner",
    "runners",
    metavar="DEVICE=LABEL,...",
    multiple=True,
    help="Verify on this device, on runners with these labels.",
)
@click.option("--force", is_flag=True, help="Replace workflows that differ. A config is kept.")
def command(action: str | None, package: str | None, runners: tuple[str, ...], force: bool) -> None:
    """Write the CI workflows and a commented .backport.toml.

    Without --action or --package, CI installs backport from where pip got this copy, or else from
    the repository variable BACKPORT_PACKAGE.

    \b
    Examples:
      backport init
      backport init --runner cuda=self-hosted,gpu --runner npu=self-hosted,ascend
    """
    from backport.ci.origin import choose_origin
    from backport.ci.setup import initialize
    from backport.pipeline.workspace import Workspace

    origin = choose_origin(action, package)
    labels = dict(map(_runner, runners))
    with Workspace.open(Path.cwd(), read_only=True) as workspace:
        files = initialize(workspace, origin, labels, force)
    for file in files:
        replaceable = file.outcome == "kept" and file.path.startswith(".github")
        hint = " (it differs; --force replaces it)" if replaceable else ""
        click.echo(f"{file.outcome:9}  {file.path}{hint}")
    steps = ["Commit these files to the default branch."]
    if not (origin.action or origin.package):
        steps.append(
            "Set the repository variable BACKPORT_PACKAGE to what pip should install backport "
            "from, such as git+URL@COMMIT. Or run this again with --package or --action."
        )
    steps += [
        "Check the packages that the `verify` job installs for your project.",
        'Turn on "Allow GitHub Actions to create and approve pull requests" in the settings.',
        "Label a pull request `backport BRANCH`.",
    ]
    click.echo("\nNext:\n" + "\n".join(f"  {n}. {step}" for n, step in enumerate(steps, 1)))


def _runner(text: str) -> tuple[str, list[str]]:
    found = re.fullmatch(r"([a-z][a-z0-9]*)=([\w.-]+(?:,[\w.-]+)*)", text)
    if not found:
        raise UsageError(f"{text!r} is not a valid --runner.", "Write it as cuda=self-hosted,gpu.")
    return found[1], found[2].split(",")

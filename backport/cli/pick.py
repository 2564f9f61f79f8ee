"""`backport pick`."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from backport.cli import _options
from backport.errors import UsageError

if TYPE_CHECKING:
    from backport.pipeline.workspace import Workspace

# The flags that still mean something once the commits are chosen.
_FOR_CONTINUE = {
    *("build", "push", "python", "all_tests", "report_dir", "squash", "signoff"),
    *("draft", "labels", "reviewers", "assignees"),
}


@click.command("pick", short_help="Carry commits to release branches, verify them and open a PR.")
@click.argument("revisions", nargs=-1, metavar="[REV]...")
@click.option(
    "-b",
    "--branch",
    "branches",
    multiple=True,
    metavar="BRANCH",
    shell_complete=_options.complete_branch,
    help="A target; repeatable. Default: the config, else the only release branch.",
)
@_options.source_option
@click.option("--pr", type=click.IntRange(1), metavar="N", help="Pick what a merged PR landed.")
@_options.op_option
@_options.device_option
@click.option("--with-prerequisites", is_flag=True, help="Add the commits that these need.")
@click.option("--with-fixes", is_flag=True, help="Add the later commits that fix these.")
@click.option("--squash", is_flag=True, help="Make one commit of them all.")
@click.option(
    "--resolve",
    type=click.Choice(["none", "safe", "all"]),
    help="Which conflict rules run. Default: safe. `none` gives exactly git's result.",
)
@click.option(
    "-m", "--mainline", type=click.IntRange(1), metavar="N", help="A merge's parent. Default: 1."
)
@click.option("-s", "--signoff", is_flag=True, help="Add your Signed-off-by line.")
@click.option("--dry-run", is_flag=True, help="Plan, apply and check. Changes no ref or file.")
@click.option(
    "--build/--no-build", default=True, help="Without build and parity, the PR is a draft."
)
@click.option("--push/--no-push", default=True, help="Without pushing, the local branch is left.")
@_options.python_option
@_options.all_tests_option
@_options.report_dir_option
@_options.pull_request_options
@click.option("--continue", "resume", is_flag=True, help="Go on after resolving a conflict.")
@click.option("--abort", is_flag=True, help="Drop a paused pick.")
@_options.json_option
@click.pass_context
def command(ctx: click.Context, /, resume: bool, abort: bool, as_json: bool, **flags: Any) -> None:
    """Carry commits to release branches, rebuild, test parity and open a pull request.

    REV is a commit or a range A..B. With none, a terminal offers a list to choose from.

    \b
    Examples:
      backport pick 422816e -b 2.x
      backport pick --pr 2477 -b 2.x -b 1.x
      backport pick --device npu --with-prerequisites --resolve all --dry-run
      backport pick --continue
    """
    from backport.cli._output import finish
    from backport.cli._place import open_workspace

    report_dir = flags["report_dir"]
    flags["report_dir"] = report_dir and str(report_dir)
    given = {
        name: value
        for name, value in flags.items()
        if ctx.get_parameter_source(name) is not ParameterSource.DEFAULT and name != "branches"
    }
    if (resume and (abort or given.keys() - _FOR_CONTINUE)) or (abort and given):
        raise UsageError(
            "--continue and --abort act on a pick that is already chosen.",
            "Give one of them, without commits or options that choose commits.",
        )
    if as_json:
        os.environ.setdefault("GIT_TERMINAL_PROMPT", "0")
    with open_workspace(read_only=flags["dry_run"]) as workspace:
        if abort:
            _abort(workspace, flags["branches"], as_json)
            return
        if resume:
            from backport.pipeline.resume import resume as resume_pick

            report = resume_pick(workspace, flags["branches"], **given)
        else:
            from backport.pipeline.pick import PickRequest, pick

            if not given.keys() & {"revisions", "pr", "ops", "devices"} and not as_json:
                flags["revisions"] = _ask(workspace, flags)
            report = pick(workspace, PickRequest(**flags))
    finish(report, as_json, report_dir)


def _ask(workspace: "Workspace", flags: dict[str, Any]) -> tuple[str, ...]:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return ()
    from backport.cli._choose import choose_commits

    target = workspace.targets(flags["branches"])[0]
    return tuple(choose_commits(workspace, workspace.source(flags["source"]), target))


def _abort(workspace: "Workspace", branches: tuple[str, ...], as_json: bool) -> None:
    from backport.cli._output import show_json
    from backport.model import SCHEMA
    from backport.pipeline.resume import abort

    worktree = abort(workspace, branches)
    if as_json:
        show_json({"schema": SCHEMA, "targets": [], "aborted": worktree and str(worktree)})
    else:
        click.echo(f"Dropped the pick in {worktree}" if worktree else "No pick is paused.")

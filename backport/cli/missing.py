import shlex
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

import click

from backport.cli import _options, _output, _workspace

if TYPE_CHECKING:
    from backport.plan.survey import SurveyRow

_COLOURS = {"missing": "red", "partial": "yellow", "present": "green"}
_NO_OP = "No op"
# A commit that changes more ops than this is listed once, not under each of them.
_FEW_OPS = 3
_MANY_OPS = "Many ops"
_NO_OP_ROWS = 20


@click.command("missing", short_help="List the commits that are not on a release branch.")
@_options.takes_branch(
    "-b", "--branch", help="The target. Default: the config, else the only release branch."
)
@_options.source_option
@_options.op_option
@_options.device_option
@click.option("--all", "everything", is_flag=True, help="List every commit, present ones too.")
@_options.json_option
def command(
    branch: str | None,
    source: str | None,
    ops: tuple[str, ...],
    devices: tuple[str, ...],
    everything: bool,
    as_json: bool,
) -> None:
    """List the source's commits as missing, partial or present on the target, with evidence.

    By default it shows what is still to do, grouped by op. --json has every commit.

    \b
    Examples:
      backport missing -b 2.x
      backport missing -b 2.x --device npu
      backport missing -b 2.x --op nms --all
    """
    from backport.pipeline.missing import missing

    with _workspace.open_here(read_only=True) as workspace:
        target, origin = workspace.target(branch), workspace.source(source)
        found = missing(workspace, origin, target, ops, devices)
    if as_json:
        _output.show_json(found)
        return
    lines = _listing(found.commits, everything) + found.notes
    counts = Counter[str](row.state for row in found.commits)
    totals = ", ".join(f"{counts[state]} {state}" for state in _COLOURS)
    lines.append(f"From {origin.name} to {target.name}: {totals}.")
    if not all(row.was_ported for row in found.commits):
        choice = [f"--op={op}" for op in ops] + [f"--device={device}" for device in devices]
        words = ["backport", "pick", *choice, f"--branch={target.name}", f"--from={origin.name}"]
        lines.append(f"To {'pick them' if choice else 'choose among them'}: {shlex.join(words)}")
    click.echo("\n".join(lines).encode(errors="replace").decode())


def _listing(rows: list["SurveyRow"], everything: bool) -> list[str]:
    groups = defaultdict(list)
    for row in rows:
        if everything or row.state != "present":
            titles = [_MANY_OPS] if len(row.ops) > _FEW_OPS else row.ops
            for title in titles or [_NO_OP]:
                groups[title].append(row)
    lines = []
    for title in sorted(groups, key=lambda title: (title == _NO_OP, title == _MANY_OPS, title)):
        shown = groups[title]
        lines.append(click.style(f"{title} ({len(shown)})", bold=True))
        if title == _NO_OP and not everything and len(shown) > _NO_OP_ROWS:
            lines.append(f"  ... {len(shown) - _NO_OP_ROWS} older ones; --all lists them")
            shown = shown[-_NO_OP_ROWS:]
        lines += [*map(_row, shown), ""]
    return lines


def _row(row: "SurveyRow") -> str:
    from backport.report.wording import one_line

    state = click.style(f"{row.state:7}", fg=_COLOURS[row.state])
    devices = click.style(f"  ({', '.join(row.devices)})", fg="cyan") if row.devices else ""
    line = f"  {row.sha[:9]}  {state}  {one_line(row.subject)}{devices}"
    if not row.has_trace:
        return line
    return f"{line}\n{' ' * 22}{click.style(one_line(row.evidence), dim=True)}"

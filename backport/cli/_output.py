"""Results go to stdout; progress and errors go to stderr."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import click

from backport.cli._options import JSON_KEY, QUIET_KEY
from backport.cli._verbose import PRINTER
from backport.command_log import COMMANDS
from backport.model import SCHEMA
from backport.progress import Progress, Update
from backport.report.schema import Report, to_json

_SECONDS_BETWEEN_PIPED_UPDATES = 30


def show_json(value: Any) -> None:
    click.echo(to_json(value), nl=False)


def show_error(ctx: click.Context, cause: str, next_step: str) -> None:
    _say(f"Error: {cause}\n{next_step}".strip())
    if ctx.meta.get(JSON_KEY):
        show_json({"schema": SCHEMA, "targets": [], "error": f"{cause} {next_step}".strip()})


def show(report: Report) -> None:
    from backport.report.terminal import as_text

    # click takes the colour out again, except on a terminal.
    click.echo(as_text(report, colour=True))


def finish(report: Report, as_json: bool, report_dir: Path | None = None) -> NoReturn:
    """Print a report and exit with its code."""
    if as_json:
        show_json(report)
    else:
        show(report)
        if report_dir and (report_dir / "report.json").exists():
            _remark(f"The report is in {report_dir}")
    sys.exit(report.exit_code)


def _say(text: str) -> None:
    click.echo(text.encode(errors="replace").decode(), err=True)


def _is_quiet() -> bool:
    return QUIET_KEY in click.get_current_context().meta


def _remark(text: str) -> None:
    if not _is_quiet():
        _say(text)


class StderrProgress(Progress):
    """A spinner on a terminal, and occasional plain lines in a pipe."""

    def note(self, text: str) -> None:
        _remark(text)

    @contextmanager
    def step(self, title: str) -> Iterator[Update]:
        started = time.monotonic()
        # A spinner would draw over the commands that are shown.
        spins = sys.stderr.isatty() and not (_is_quiet() or PRINTER in COMMANDS.handlers)
        with _spinner(title) if spins else _lines(title) as update:
            yield update
        if (seconds := time.monotonic() - started) >= 1:
            _remark(f"{title}: {seconds:.0f} s")


@contextmanager
def _spinner(title: str) -> Iterator[Update]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task(title)
        yield lambda detail: display.update(task, description=f"{title}: {detail}")


@contextmanager
def _lines(title: str) -> Iterator[Update]:
    _remark(f"{title} ...")
    shown = time.monotonic()

    def update(detail: str) -> None:
        nonlocal shown
        if time.monotonic() - shown >= _SECONDS_BETWEEN_PIPED_UPDATES:
            shown = time.monotonic()
            _remark(f"{title}: {' '.join(detail.split())}")

    yield update

"""Results go to stdout; progress and errors go to stderr."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from backport.command_log import COMMANDS
from backport.errors import BackportError
from backport.progress import Progress, Update
from backport.secrets import redact

if TYPE_CHECKING:
    from backport.report.schema import Report

_SECONDS_BETWEEN_PIPED_UPDATES = 30


class _CommandPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(f"+ {record.getMessage()}", err=True)


_PRINTER = _CommandPrinter()


def show_commands(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    """Handle `--verbose`: print each command as it starts."""
    if wanted:
        COMMANDS.addHandler(_PRINTER)
        COMMANDS.setLevel(logging.DEBUG)
        ctx.call_on_close(lambda: COMMANDS.removeHandler(_PRINTER))
        ctx.call_on_close(lambda: COMMANDS.setLevel(logging.NOTSET))


def remember_flag(ctx: click.Context, flag: click.Parameter, wanted: bool) -> bool:
    """Store `--quiet` or `--json`, for the output that is printed outside of a command."""
    if wanted:
        ctx.meta[f"backport.{flag.name}"] = True
    return wanted


def show_json(value: Any) -> None:
    from backport.report.schema import to_json

    click.echo(to_json(value), nl=False)


def show_document(**fields: Any) -> None:
    """Print JSON that has these fields after the schema version."""
    from backport.model import SCHEMA

    show_json({"schema": SCHEMA, **fields})


def show_error(ctx: click.Context, error: BackportError) -> None:
    cause, next_step = redact(error.cause), redact(error.next_step)
    _say(f"Error: {cause}\n{next_step}".strip())
    if "backport.as_json" in ctx.meta:
        show_document(targets=[], error=f"{cause} {next_step}".strip())


def show(report: "Report") -> None:
    from backport.report.terminal import as_text

    # click takes the colour out again, except on a terminal.
    click.echo(as_text(report, colour=True))


def finish(report: "Report", as_json: bool, report_dir: str | None) -> NoReturn:
    """Print a report and exit with its code."""
    if as_json:
        show_json(report)
    else:
        show(report)
        if report_dir and Path(report_dir, "report.json").exists():
            _remark(f"The report is in {report_dir}")
    sys.exit(report.exit_code)


def _say(text: str) -> None:
    click.echo(text.encode(errors="replace").decode(), err=True)


def _is_quiet() -> bool:
    return "backport.quiet" in click.get_current_context().meta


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
        spins = sys.stderr.isatty() and not (_is_quiet() or _PRINTER in COMMANDS.handlers)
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

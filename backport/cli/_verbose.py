"""`--verbose`: prints each command as it starts."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import click

from backport.command_log import COMMANDS


class _CommandPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(f"+ {record.getMessage()}", err=True)


PRINTER = _CommandPrinter()


@contextmanager
def commands_shown() -> Iterator[None]:
    COMMANDS.addHandler(PRINTER)
    COMMANDS.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        COMMANDS.setLevel(logging.NOTSET)
        COMMANDS.removeHandler(PRINTER)

"""The command line. Each public module here holds one `command`."""

import atexit
import gc
import importlib
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from backport.cli._options import LOUDNESS
from backport.errors import BackportError, explained
from backport.secrets import redact

INTERRUPTED = 130


class _Commands(click.Group):
    """Loads a command only when it is needed, and is the one error boundary."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [found.name for found in pkgutil.iter_modules(__path__) if found.name[0] != "_"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        command.params += [option for option in LOUDNESS if option not in command.params]
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _boundary(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _boundary(ctx):
            return super().invoke(ctx)


@contextmanager
def _boundary(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except (BackportError, OSError) as error:
        _fail(ctx, explained(error))
    except KeyboardInterrupt:  # click would exit with 1, which reads as `failed`.
        click.echo("\nInterrupted. It is safe to run the same command again.", err=True)
        sys.exit(INTERRUPTED)


def _fail(ctx: click.Context, error: BackportError) -> None:
    from backport.cli._output import show_error

    show_error(ctx, redact(error.cause), redact(error.next_step))
    sys.exit(error.exit_code)


@click.group(
    cls=_Commands,
    params=list(LOUDNESS),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="op-backport")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Carry op commits to release branches, rebuild the kernels and prove parity.

    \b
    Examples:
      backport missing -b 2.x
      backport pick 422816e -b 2.x
    """
    # A command makes few reference cycles, and looking for them takes a tenth of a short one.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if os.environ.get("NO_COLOR"):
        ctx.color = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # Unwinding stops child processes and releases locks, as on Ctrl-C.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)

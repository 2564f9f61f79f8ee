"""The log of the commands that we run, which `--verbose` shows."""

import logging
import shlex
from collections.abc import Sequence

from backport.secrets import redact

COMMANDS = logging.getLogger("backport.commands")


def log_command(command: Sequence[str]) -> None:
    """Log a command on one line, so that no argument can look like a log line."""
    if COMMANDS.isEnabledFor(logging.DEBUG):
        line = redact(shlex.join(command))
        COMMANDS.debug("%s", "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line))

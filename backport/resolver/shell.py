"""Runs a command of the user's config through the shell, without tokens."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from backport import process, secrets
from backport.git.commands import CHECKOUT_VARIABLES

_LOGINS = ("SSH_AUTH_SOCK", "GIT_ASKPASS", "SSH_ASKPASS")
_PROGRAM = re.compile(
    r"""\s*(?:(?:\w+=(?:"[^"]*"|'[^']*'|\S)*|env|exec)\s+)*"""
    r"(?:(?P<runner>\S*\b(?:(?:ba|da|z)?sh|python[\d.]*|node|perl|ruby))\s+(?!-))?"
    r"""(?P<program>"[^"]*"|'[^']*'|[^\s;&|<>()]+)"""
)
_PRELUDE = re.compile(
    r"\A\s*(?:(?:for|cd|set|export|cat|printf)\s[^;&|\n]*(?:&&|[;|\n])\s*(?:do\s)?\s*)+(?=\S)"
)


class Ran(Struct, frozen=True):
    ended: process.Ended
    output: str
    """With tokens and keys hidden."""

    def last_lines(self, count: int) -> str:
        return "\n".join(self.output.rstrip().splitlines()[-count:])[-200 * count :]


class Start(Protocol):
    """Starts a command, as `Sandbox.run` does."""

    def __call__(
        self, command: Sequence[str], *, cwd: Path, log: Path, timeout: float, watch: process.Watch
    ) -> process.Ended: ...


def with_users_login(env: Mapping[str, str], keys: Sequence[str]) -> Start:
    """Start the user's own program, outside the sandbox. It gets its `keys`, but no forge token."""
    hidden = {*CHECKOUT_VARIABLES, *_LOGINS, *secrets.resolver_keys()}.difference(keys)
    ours = {k: v for k, v in secrets.environment_without_tokens().items() if k not in hidden}
    return partial(process.run, env={**ours, **env})


def run_shell(start: Start, command: str, paths: Sequence[str], cwd: Path, timeout: float) -> Ran:
    """Run the command with `paths` as its `"$@"`."""
    arguments = [f"./{path}" if path.startswith("-") else path for path in paths]
    output = bytearray()
    # The output is kept in memory, so that no key is ever in a file.
    ended = start(
        ["sh", "-c", command, "sh", *arguments],
        cwd=cwd,
        log=Path(os.devnull),
        timeout=timeout,
        watch=output.extend,
    )
    return Ran(ended, secrets.redact(output.decode(errors="replace")))


def program_name(command: str) -> str:
    """Name the program or script that a command starts. Its arguments may be private."""
    found = _PROGRAM.match(_PRELUDE.sub("", command))
    return (os.path.basename(found["program"].strip("\"'")) if found else "") or "a command"


def with_script_of(checkout: Path, command: str) -> str:
    """Take a script that has a relative path from the user's checkout, not from the commits."""
    if not (found := _PROGRAM.match(command)):
        return command
    word, start = found["program"].strip("\"'"), found.start("program")
    if word.startswith(("/", "~", "$")) or not ("/" in word or found["runner"]):
        return command
    return f"{command[:start]}{shlex.quote(str(checkout))}/{command[start:]}"

"""Runs git's commands in one repository, apart from the user's checkout, hooks and tokens."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

from msgspec import Struct

from backport import secrets
from backport.command_log import log_command
from backport.errors import UsageError
from backport.git import program
from backport.git.failures import failure, next_step_for
from backport.git.isolation import ISOLATED_COMMANDS, TRUE_HISTORY, Isolation, Settings
from backport.git.promisor import promisors_in
from backport.limits import MIB

# The user's hooks, sparse patterns, shortcuts and background jobs are meant for their own checkout.
_WITHOUT_HOOK_FILES = (
    *("-c", f"core.hooksPath={os.devnull}", "-c", "core.sparseCheckout=false"),
    *("-c", "core.fsmonitor=false", "-c", "maintenance.auto=false"),
    *("-c", "core.ignoreStat=false", "-c", "core.safecrlf=false", "-c", "submodule.recurse=false"),
)
AS_STORED = (
    *("-c", "core.autocrlf=false", "-c", "core.eol=lf", "-c", "core.symlinks=true"),
    *("-c", f"core.attributesFile={os.devnull}"),
)
"""For files that a program works on, and not the user."""
_CACHED_BYTES = 64 * MIB
# git sets these for hooks and aliases. They would point our worktrees at the user's index.
CHECKOUT_VARIABLES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
# These overrule the options that we give.
_OPTION_VARIABLES = (
    *("GIT_DIFF_OPTS", "GIT_EXTERNAL_DIFF", "GIT_ATTR_SOURCE", "GIT_CONFIG"),
    *(f"GIT_{kind}_PATHSPECS" for kind in ("LITERAL", "GLOB", "NOGLOB", "ICASE")),
)


class Finished(Struct, frozen=True):
    code: int
    out: bytes
    err: str


def input_lines(items: Iterable[str]) -> bytes:
    """The input for a command with `--stdin`."""
    return os.fsencode("".join(f"{item}\n" for item in items))


def _command_in(args: Sequence[str]) -> tuple[str, Sequence[str]]:
    """Find git's command, and the options before it."""
    at = 0
    while at < len(args) - 1 and args[at].startswith("-"):
        at += 2 if args[at] in ("-c", "-C") else 1
    return args[at], args[:at]


class Commands:
    def __init__(self, git_dir: Path, root: Path | None) -> None:
        self.git_dir = git_dir
        """Shared by all worktrees."""
        self.root = root
        """The user's checkout. None in a bare clone."""
        self.env: dict[str, str] = {}
        """More variables for every git command."""
        self.credentials: dict[str, str] = {}
        """More variables for the commands that talk to a remote."""
        self._ignored: tuple[str, ...] = (*CHECKOUT_VARIABLES, *_OPTION_VARIABLES)
        self._outputs: dict[tuple[str, ...], bytes] = {}
        self._output_bytes = 0

    @cached_property
    def settings(self) -> Settings:
        """All of the user's config, as it was when first asked for."""
        rows = (row.partition("\n") for row in self.text("config", "--list", "-z").split("\0")[:-1])
        return [(key, value if has_value else "true") for key, has_value, value in rows]

    @cached_property
    def configured_hooks(self) -> list[tuple[str, str]]:
        """The name and event of each hook in the config. git runs those since 2.54."""
        found = ((re.fullmatch(r"hook\.(.+)\.event", key), value) for key, value in self.settings)
        return [(name[1], event) for name, event in found if name]

    @property
    def without_hooks(self) -> tuple[str, ...]:
        """The options for a command that works on a checkout or a ref of ours."""
        off = (("-c", f"hook.{name}.enabled=false") for name in dict(self.configured_hooks))
        return (*_WITHOUT_HOOK_FILES, *chain.from_iterable(off))

    @property
    def remotes(self) -> list[str]:
        """`git remote` would also list a name that has only options, in the global config."""
        found = (re.fullmatch(r"remote\.(.+)\.url", key) for key, _ in self.settings)
        return sorted({each[1] for each in found if each})

    @cached_property
    def isolation(self) -> Isolation:
        return Isolation(self.git_dir, self.settings, promisors_in(self.settings))

    def attempt(
        self,
        *args: str,
        input: bytes = b"",
        env: Mapping[str, str] | None = None,
        credentials: bool = False,
    ) -> Finished:
        """Run git. Only with `credentials` do its helpers and hooks see a forge token."""
        process = self._start(*args, env=env, credentials=credentials)
        try:
            out, err = process.communicate(input)
        finally:
            # On Ctrl-C, git removes its own lock files before it exits.
            process.terminate()
            process.wait()
        reason = secrets.redact(err.decode(errors="replace").strip())
        return Finished(process.returncode, out, reason)

    def _start(
        self, *args: str, env: Mapping[str, str] | None = None, credentials: bool = False
    ) -> subprocess.Popen[bytes]:
        command, options = _command_in(args)
        if command in ISOLATED_COMMANDS and not any(o.startswith("--git-dir") for o in options):
            env = {**self.isolation.env, **(env or {})}
        elif self._must_be_named(command, options):
            args = (f"--git-dir={self.git_dir}", *args)
        log_command(["git", *args])
        tokens = self.credentials if credentials else dict.fromkeys(secrets.token_variables(), "")
        keys = dict.fromkeys(secrets.resolver_keys(), "")
        env = {**TRUE_HISTORY, **self.env, **keys, **tokens, **(env or {})}
        cwd = self.root or self.git_dir
        return program.start(command, args, cwd, env, without=self._ignored)

    def _must_be_named(self, command: str, options: Sequence[str]) -> bool:
        """git 3.0 does not look for a bare repository in the current folder."""
        is_elsewhere = any(each.startswith(("-C", "--git-dir")) for each in options)
        is_bare = self.root is None and self.git_dir.name != ".git"
        return is_bare and not is_elsewhere and command not in ("init", "clone")

    def run(self, *args: str, input: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        """Run git and return its output, or raise with git's own reason."""
        done = self.attempt(*args, input=input, env=env)
        if done.code:
            raise failure(_command_in(args)[0], done.err)
        return done.out

    def recall(self, *args: str) -> bytes:
        """Like `run`, but cached. The output must depend only on the ids in the command."""
        if (output := self._outputs.get(args)) is None:
            # The limit is not a count, since each stage reads the small diff of every commit.
            if self._output_bytes > _CACHED_BYTES:
                self._outputs, self._output_bytes = {}, 0
            output = self._outputs[args] = self.run(*args)
            self._output_bytes += len(output)
        return output

    def text(self, *args: str, input: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        """Like `run`, decoded and without the final newline."""
        return os.fsdecode(self.run(*args, input=input, env=env)).removesuffix("\n")

    def config(self, key: str, kind: str | None = None) -> str | None:
        done = self.attempt("config", *([f"--type={kind}"] if kind else []), "--get", key)
        return None if done.code else os.fsdecode(done.out).removesuffix("\n")


def find_repository(path: Path) -> tuple[Path, Path | None]:
    """Return the shared git folder of the repository that holds `path`, and its checkout."""
    program.require_version()
    finder = Commands(path, path)
    finder._ignored = ()
    found = finder.attempt(
        "rev-parse", "--path-format=absolute", "--git-common-dir", "--show-toplevel"
    )
    # Without a checkout, git prints the first answer and then fails.
    folders = [Path(os.fsdecode(line)) for line in found.out.splitlines()]
    if not folders:
        next_step = next_step_for(found.err, "Run backport inside a clone of the project.")
        raise UsageError(found.err.removeprefix("fatal: "), next_step)
    return folders[0], folders[1] if len(folders) > 1 else None

"""Runs the project's code in a child process that has limits and leaves nothing behind."""

import os
import select
import shlex
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from backport import orphans
from backport.command_log import log_command

LARGEST_OUTPUT = 64 * 2**20
_MARK = "BACKPORT_CHILD"
_POLL_SECONDS = 0.1
_REAPER = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from backport.process import _kill_marked; _kill_marked(sys.argv[1])"
)


class Limit(Struct, frozen=True):
    """A limit that a child exceeded: of time, or of output if `seconds` is None."""

    seconds: float | None = None

    def __str__(self) -> str:
        if self.seconds is None:
            return f"was stopped at its output limit of {LARGEST_OUTPUT // 2**20} MiB"
        return f"was stopped at its time limit of {self.seconds:g} s"


Watch = Callable[[bytes], Limit | None]
"""Called often, with any new output. Returns the limit that was exceeded, to stop the child."""


class Ended(Struct, frozen=True):
    code: int
    limit: Limit | None = None

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.limit

    @property
    def depends_on_machine(self) -> bool:
        """Whether it ran out of time, or got SIGKILL, as when memory runs out."""
        return self.limit.seconds is not None if self.limit else self.code == -signal.SIGKILL

    def __str__(self) -> str:
        if self.limit:
            return str(self.limit)
        if self.code < 0:
            names = {each.value: each.name for each in signal.Signals}
            return f"crashed with {names.get(-self.code, f'signal {-self.code}')}"
        return f"exited with code {self.code}"


def run(
    command: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    log: Path,
    timeout: float | None = None,
    watch: Watch = lambda output: None,
    wrapper: Sequence[str] = (),
) -> Ended:
    """Run a command and append its output to `log`. Its descendants end when it or we do.

    `wrapper` is a program that starts the command. It is left out of the logs.
    """
    log.parent.mkdir(parents=True, exist_ok=True)
    log_command(command)
    orphans.adopt()
    with _reaped() as mark, log.open("ab", buffering=0) as file:
        file.write(os.fsencode(f"$ {shlex.join(command)}\n"))
        with subprocess.Popen(
            [*wrapper, *command],
            cwd=cwd,
            env={**env, _MARK: mark},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as child:
            try:
                limit = _copy_output(child, file.write, timeout, watch)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
        orphans.wait_for_group(child.pid)
    return Ended(child.returncode, limit)


@contextmanager
def _reaped() -> Iterator[str]:
    """Give a mark for children. Every process that has it is killed afterwards, even if we are."""
    mark = uuid.uuid4().hex
    reap = [sys.executable, "-I", "-c", _REAPER, mark, str(Path(__file__).parents[1]), *sys.path]
    # Its input closes if we are killed. Only then does it pay for starting Python.
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read -r line; exec "$@"', "sh", *reap],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as reaper:
        try:
            yield mark
        finally:
            _kill_marked(mark)
            reaper.kill()


def _kill_marked(mark: str) -> None:
    """A process group is not enough: ninja and daemons start groups of their own."""
    import psutil

    for _ in range(100):
        found = False
        for pid in psutil.pids():
            with suppress(psutil.Error):
                if (process := psutil.Process(pid)).environ().get(_MARK) == mark:
                    found = True
                    process.kill()
        if not found:
            return


def _copy_output(
    child: "subprocess.Popen[bytes]",
    write: Callable[[bytes], object],
    timeout: float | None,
    watch: Watch,
) -> Limit | None:
    assert child.stdout
    started, size = time.monotonic(), 0
    while True:
        exited = child.poll() is not None
        ready = select.select([child.stdout], [], [], 0 if exited else _POLL_SECONDS)[0]
        output = os.read(child.stdout.fileno(), 2**20) if ready else b""
        write(output)
        size += len(output)
        if limit := watch(output):
            return limit
        if size > LARGEST_OUTPUT:
            return Limit()
        if timeout and time.monotonic() - started > timeout:
            return Limit(timeout)
        if exited and not output:
            return None
        if ready and not output:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_POLL_SECONDS)

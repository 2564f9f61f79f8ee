"""Runs each job in a fork of one process that has imported torch, which takes seconds to load.

The job's own process only waits, and then ends as the fork did. So its limits apply unchanged.
"""

from __future__ import annotations

import array
import contextlib
import gc
import glob
import importlib
import json
import os
import select
import signal
import socket
import sys

SOCKET = "socket"
_POLL_SECONDS, _IDLE_POLL_SECONDS = 0.01, 0.05
_SLOW_MODULES = ("torch._dynamo", "torch.distributed.tensor")
"""The first call of a custom op imports one, and that of `assert_close` the other."""
_SETTINGS = ("TORCHDYNAMO", "TORCH_COMPILE", "TORCH_LOGS", "TRITON")
_OUR_SETTINGS = {"TRITON_F32_DEFAULT"}


def hand_over(folder: str, packages: list[str]) -> None:
    """Let the server run this job, and exit as its fork does. Return if it cannot."""
    cwd = os.getcwd()
    request = {"cwd": cwd, "env": dict(os.environ), "path": sys.path, "argv": sys.argv}
    with socket.socket(socket.AF_UNIX) as server:
        try:
            os.chdir(folder)  # The whole path may be too long for a socket.
            server.connect(SOCKET)
            output = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [1]))]
            server.sendmsg([b"."], output)
            server.sendall(json.dumps({**request, "packages": packages}).encode() + b"\n")
            answers = server.makefile()
            if not answers.readline():
                return
        except OSError:
            return
        finally:
            os.chdir(cwd)
        # With no answer, the server itself was killed.
        status = int(answers.readline() or signal.SIGKILL)
    if os.WIFSIGNALED(status):
        with contextlib.suppress(OSError):
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        os.kill(os.getpid(), os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))


def serve(folder: str) -> None:
    """Take jobs until the socket is removed. It returns only in a fork, set up as that job."""
    os.chdir(folder)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{SOCKET}.new")
        listener.listen()
        os.rename(f"{SOCKET}.new", SOCKET)
        while os.path.exists(SOCKET):
            if not select.select([listener], [], [], _IDLE_POLL_SECONDS)[0]:
                continue
            with listener.accept()[0] as client, contextlib.suppress(OSError, ValueError):
                if _take(client):
                    return
            for name in _SLOW_MODULES:
                if name not in sys.modules and os.path.exists(name):
                    importlib.import_module(name)
                    gc.freeze()
    os._exit(0)


def ask_for_slow_modules(folder: str) -> None:
    """Let later forks start with the slow modules that this one needed."""
    # They read such variables when they are imported, and the project may have set them.
    has_settings = any(name.startswith(_SETTINGS) for name in os.environ.keys() - _OUR_SETTINGS)
    if "triton" not in sys.modules and not has_settings:
        for name in set(_SLOW_MODULES) & sys.modules.keys():
            with contextlib.suppress(OSError):
                open(os.path.join(folder, name), "w").close()


def _take(client: socket.socket) -> bool:
    """Run one job. Return True in its fork."""
    outputs = array.array("i")
    for _, _, data in client.recvmsg(1, socket.CMSG_LEN(outputs.itemsize))[1]:
        outputs.frombytes(data)
    try:
        with client.makefile() as lines:
            request = json.loads(lines.readline())
        # torch may have imported an installed copy of the project.
        if any(name in sys.modules for name in request["packages"]) or _has_opened_a_gpu():
            return False
        client.sendall(b"started\n")
        if not (child := os.fork()):
            os.setsid()
            os.dup2(outputs[0], 1)
            os.dup2(outputs[0], 2)
            os.chdir(request["cwd"])
            os.environ.clear()
            os.environ.update(request["env"])
            sys.path[:], sys.argv[:] = request["path"], request["argv"]
            vars(sys.modules["tempfile"])["tempdir"] = None
            return True
    finally:
        for output in outputs:
            os.close(output)
    client.sendall(b"%d\n" % _wait(child, client))
    return False


def _has_opened_a_gpu() -> bool:
    """A plugin of torch may have. A fork could then not use it."""
    opened = map(os.path.realpath, glob.glob("/proc/self/fd/*"))
    return any(path.startswith(("/dev/nvidia", "/dev/dxg")) for path in opened)


def _wait(child: int, client: socket.socket) -> int:
    """Return the fork's exit status. It is killed if the job's process is."""
    ended = status = 0
    while not ended and not select.select([client], [], [], _POLL_SECONDS)[0]:
        ended, status = os.waitpid(child, os.WNOHANG)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    if not ended:
        os.kill(child, signal.SIGKILL)
        status = os.waitpid(child, 0)[1]
    return status

"""The user's interpreter, and the environment that the project's code runs in."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import msgspec

from backport import process
from backport.errors import BackportError, UsageError
from backport.secrets import environment_without_tokens

# These change from shell to shell and from job to job, and never change a build.
_VOLATILE = re.compile(
    r"_|PWD|OLDPWD|SHLVL|PS\d|COLUMNS|LINES|(COLOR)?TERM\w*|(NO|FORCE)_COLOR|TMUX\w*|STY|WINDOWID"
    r"|DISPLAY|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|HOSTNAME|PYTEST_CURRENT_TEST|MAKE\w+"
    r"|MFLAGS|(SSH|XDG|DBUS|GITHUB|GITEA|RUNNER|ACTIONS|INPUT|VSCODE|ITERM|GIT)_\w+"
)
_SECONDS_TO_DESCRIBE = 300


class Interpreter(msgspec.Struct, frozen=True, kw_only=True):
    path: str = ""
    version: str
    include_dir: str
    packages: list[str]
    has_pytest: bool
    torch: str | None = None
    torch_error: str | None = None
    torch_dir: str | None = None
    torch_npu_dir: str | None = None
    cxx11_abi: bool = True
    devices: dict[str, str] = msgspec.field(default_factory=lambda: {"cpu": ""})
    """The devices that are present, each with its model."""
    compilers: dict[str, str] = {}
    env: dict[str, str] = {}
    """What its child processes get. Holds no forge token."""

    @property
    def toolchain(self) -> tuple[object, ...]:
        """Object files made under one value are of no use under another."""
        return self.path, self.version, self.torch, self.torch_dir, self.compilers

    @property
    def fingerprint(self) -> tuple[object, ...]:
        """Any variable may steer a build, so all count but those known not to."""
        steering = sorted(item for item in self.env.items() if not _VOLATILE.fullmatch(item[0]))
        return self.toolchain, self.packages, self.devices, steering

    @property
    def summary(self) -> dict[str, str]:
        versions = {"python": self.version, "torch": self.torch or "none", **self.compilers}
        return versions | {name: model for name, model in self.devices.items() if model}


def find_interpreter(
    wanted: str | None, checkout: Path | None, extra_env: Mapping[str, str]
) -> Interpreter:
    """The one asked for, else that of the active environment, else our own."""
    path = _locate(wanted, checkout)
    env = environment_without_tokens()
    # Our own folder comes last, for the ninja that the `ops` extra installs there.
    folders = [os.path.dirname(path), env.get("PATH", os.defpath), os.path.dirname(sys.executable)]
    env |= {"PATH": os.pathsep.join(folders), "PYTHON": path, **extra_env}
    with tempfile.TemporaryDirectory() as scratch:
        answer, log = Path(scratch, "answer.json"), Path(scratch, "log")
        command = [path, str(Path(__file__).with_name("describe.py")), str(answer)]
        ended = process.run(command, cwd=log.parent, env=env, log=log, timeout=_SECONDS_TO_DESCRIBE)
        if not ended.ok or not answer.exists():
            last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise BackportError(
                f"{path} {ended} when asked what it has: {last_line}",
                "Give --python the interpreter, 3.8 or newer, that builds the project.",
            )
        found = msgspec.json.decode(answer.read_bytes(), type=Interpreter)
    return msgspec.structs.replace(found, path=path, env=env, compilers=_compilers(env))


def _locate(wanted: str | None, checkout: Path | None) -> str:
    if not wanted:
        prefixes = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
        active = (shutil.which(os.path.join(prefix, "bin", "python")) for prefix in prefixes)
        return next(filter(None, active), sys.executable)
    path = os.path.expanduser(wanted)
    if os.sep in path:
        path = os.path.join(checkout or "", path)
    if found := shutil.which(path) or shutil.which(os.path.join(path, "bin", "python")):
        return os.path.abspath(found)
    raise UsageError(
        f"There is no interpreter at {wanted}.",
        "Give --python, or `python` in the config, the path of one.",
    )


def _compilers(env: Mapping[str, str]) -> dict[str, str]:
    versions = {}
    for name, command in (("c++", env.get("CXX") or "c++"), ("nvcc", "nvcc")):
        if path := shutil.which(command.split()[-1], path=env["PATH"]):
            said = subprocess.run([path, "--version"], env=env, capture_output=True, check=False)
            number = re.search(rb"\d+\.\d+\.\d+", said.stdout)
            versions[name] = number[0].decode() if number else "unknown"
    return versions

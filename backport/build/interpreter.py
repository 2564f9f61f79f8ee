"""The user's interpreter, and the environment that the project's code runs in."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from backport import cache
from backport.build.disk import require_space
from backport.check.release.requirements import normalized
from backport.errors import BackportError, UsageError
from backport.sandbox import Sandbox
from backport.source.devices import DEVICES
from backport.store import Store
from backport.temporary import temporary_folder

# These change from shell to shell and from job to job, and never change a build.
_VOLATILE = re.compile(
    r"_|PWD|OLDPWD|SHLVL|PS\d|COLUMNS|LINES|(COLOR)?TERM\w*|(NO|FORCE)_COLOR|TMUX\w*|STY|WINDOWID"
    r"|DISPLAY|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|HOME|HOSTNAME|PYTEST_CURRENT_TEST|MFLAGS"
    r"|MAKE(LEVEL|_RESTARTS|_TERM\w+)"
    r"|(SSH|XDG|DBUS|GITHUB|GITEA|RUNNER|ACTIONS|INPUT|VSCODE|ITERM|GIT)_\w+"
)
# MAKEFLAGS may hold compiler flags. These parts of it only set the number of jobs and the output.
_VOLATILE_MAKE_FLAGS = re.compile(
    r"(?:^[ksw]+|(?<!\S)(?:-[jl] ?[\d.]*|--(?:jobs|load-average|(?:no-)?print-dir)\S*))(?!\S)"
)
_SECONDS_TO_DESCRIBE = 300
_ACTIVE_ENVIRONMENTS = ("VIRTUAL_ENV", "CONDA_PREFIX")


class StandInUse(msgspec.Struct, frozen=True):
    """One of an interpreter's devices is a stand-in."""

    device: str
    module: str
    """The probe imports it, and asks it what was launched."""
    flags: tuple[str, ...]
    """They follow the project's own, for each file that is compiled."""
    toolkit: str = ""
    """An emulator's folder, with the `bin/nvcc` and `include` that builds use."""


class Interpreter(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    sandbox: Sandbox
    """Starts its processes. It has none of the project's folders yet."""
    version: str
    include_dir: str
    packages: list[str]
    editable: dict[str, str] = {}
    """A stamp of each folder whose code is imported from where it is edited."""
    has_pytest: bool
    torch: str | None = None
    torch_error: str | None = None
    torch_dir: str | None = None
    """The folder with torch's `include` and `lib`."""
    torch_cuda: str | None = None
    """The version of CUDA that torch was built with."""
    installed_torch_npu: str | None = None
    cxx11_abi: bool = True
    devices: dict[str, str] = msgspec.field(default_factory=lambda: {"cpu": ""})
    """The devices that are present, each with its model."""
    compilers: dict[str, str] = {}
    stand_in: StandInUse | None = None

    @property
    def is_only_ours(self) -> bool:
        """Whether it is the environment that was made for us, and not the project's."""
        active = map(os.environ.get, _ACTIVE_ENVIRONMENTS)
        is_ours = self.path == sys.executable and "op-backport" in self.versions
        return is_ours and "torch" not in self.versions and sys.prefix not in active

    @property
    def env(self) -> dict[str, str]:
        return dict(self.sandbox.env)

    def program(self, name: str) -> str | None:
        return shutil.which(name, path=self.env["PATH"])

    @property
    def versions(self) -> dict[str, str]:
        """The version of each installed package, by its normalised name."""
        pairs = (package.partition("==") for package in self.packages)
        return {normalized(name): version for name, _, version in pairs}

    @property
    def emulates(self) -> bool:
        """Whether its CUDA device is our emulator."""
        return bool(self.stand_in and self.stand_in.toolkit)

    @property
    def torch_series(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.torch or "")[:2]))

    @property
    def nvcc(self) -> str | None:
        """The nvcc that torch's extension builder would use."""
        if toolkit := self.env.get("CUDA_HOME") or self.env.get("CUDA_PATH"):
            return shutil.which("nvcc", path=f"{toolkit}/bin")
        return self.program("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")

    @property
    def cxx(self) -> str | None:
        """The C++ compiler, without any launcher or flags that CXX gives with it."""
        words = [word for word in self.env.get("CXX", "").split() if not word.startswith("-")]
        return self.program(words[-1] if words else "c++")

    @property
    def npu_packages(self) -> Path:
        """Where we ask users to install torch_npu, which would break `import torch` beside it."""
        series = (".".join(v.split(".")[:2]) for v in (self.version, self.torch or ""))
        return cache.root().parent / "npu" / "python{}-torch{}".format(*series)

    @property
    def torch_npu(self) -> str | None:
        """The folder with torch_npu's headers and library."""
        chosen = self.env.get("BACKPORT_TORCH_NPU")
        folders = (
            [chosen] if chosen else [f"{self.npu_packages}/torch_npu", self.installed_torch_npu]
        )
        whole = (folder for folder in folders if folder and os.path.isdir(f"{folder}/include"))
        return next(map(os.path.abspath, whole), None)

    @property
    def toolchain(self) -> tuple[object, ...]:
        """What must stay the same for object files to be reused."""
        return self.path, self.version, self.torch, self.torch_dir, self.compilers, self.stand_in

    @property
    def fingerprint(self) -> tuple[object, ...]:
        """All that may change a result. A variable counts unless it is known not to."""
        make_flags = _VOLATILE_MAKE_FLAGS.sub("", self.env.get("MAKEFLAGS", "")).strip()
        env = self.env | {"MAKEFLAGS": make_flags}
        variables = sorted(item for item in env.items() if not _VOLATILE.fullmatch(item[0]))
        tools = (self.torch_error, self.torch_npu, self.has_pytest, self.program("nm"))
        sandbox = (self.sandbox.kind, self.sandbox.config.sandbox)
        return self.toolchain, self.packages, self.editable, self.devices, tools, variables, sandbox

    @property
    def summary(self) -> dict[str, str]:
        versions = {"python": self.version, "torch": self.torch or "none", **self.compilers}
        models = {name: model for name, model in self.devices.items() if model}
        return {**versions, **models, "sandbox": self.sandbox.kind}


def find_interpreter(wanted: str | None, checkout: Path | None, sandbox: Sandbox) -> Interpreter:
    """Describe the interpreter asked for, else that of the active environment, else our own."""
    path = locate_python(wanted, checkout)
    # Our own folder comes last, for the ninja that the `ops` extra installs there.
    inherited = sandbox.env.get("PATH", os.defpath)
    folders = [os.path.dirname(path), inherited, os.path.dirname(sys.executable)]
    env = {"PATH": os.pathsep.join(folders), "PYTHON": path, **sandbox.config.build.env}
    sandbox = sandbox.with_env(env).with_python(path)
    listed = Interpreter(path=path, sandbox=sandbox, **_ask(path, sandbox))

    def described(where: Sandbox) -> Interpreter:
        return _with_torch(msgspec.structs.replace(listed, sandbox=where))

    found = described(sandbox)
    if found.torch_error and found.installed_torch_npu:
        # Where CANN is absent, `import torch` fails while it loads torch_npu by itself.
        without_npu = described(sandbox.with_env({"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}))
        found = without_npu if without_npu.torch else found
    if found.torch_error and sandbox.kind != "none" and described(sandbox.opened()).torch:
        raise BackportError(
            f"{path} can import torch, but not in the sandbox: {found.torch_error}.",
            sandbox.explain(found.torch_error) or "Add the folder that it needs to `sandbox.read`.",
        )
    # The project itself is never imported from the user's checkout.
    editable = {
        folder: stamp
        for folder, stamp in found.editable.items()
        if not (checkout and Path(folder).is_relative_to(checkout.resolve()))
    }
    sandbox = found.sandbox.allowing(read=filter(Path.is_dir, [found.npu_packages]))
    return msgspec.structs.replace(
        found, sandbox=sandbox, compilers=_compilers(found), editable=editable
    )


def described_again(python: Interpreter, sandbox: Sandbox, use: StandInUse) -> Interpreter:
    """Say which torch and devices it has with a stand-in."""
    other = msgspec.structs.replace(python, sandbox=sandbox)
    try:
        return _with_torch(other, {"BACKPORT_STAND_IN": f"{use.module} {use.device}"})
    except BackportError:  # Libraries that were not built for each other may crash.
        return msgspec.structs.replace(other, torch_error="importing them crashes")


class _Torch(msgspec.Struct):
    torch: str | None = None
    torch_error: str | None = None
    torch_dir: str | None = None
    torch_cuda: str | None = None
    cxx11_abi: bool = True
    devices: dict[str, str] = msgspec.field(default_factory=lambda: {"cpu": ""})


def _with_torch(python: Interpreter, stand_in: Mapping[str, str] = {}) -> Interpreter:
    """Import its torch. The answer is remembered, unless it depends on a real device."""
    known = Store(_Torch, python.fingerprint, platform.machine())
    if not (facts := known.get()):
        types = sorted({device.torch_type for device in DEVICES.values() if device.torch_type})
        answer = _ask(python.path, python.sandbox.with_env(stand_in), *types)
        facts = msgspec.convert(answer, _Torch)
        if facts.torch and (stand_in or answer["is_for_cpu_only"]):
            known.put(facts)
    return msgspec.structs.replace(python, **msgspec.structs.asdict(facts))


def _ask(path: str, sandbox: Sandbox, *devices: str) -> dict[str, Any]:
    with temporary_folder() as scratch:
        answer, log = scratch / "answer.json", scratch / "log"
        command = [path, str(Path(__file__).with_name("describe.py")), str(answer), *devices]
        ended = sandbox.allowing(write=[scratch]).run(
            command, cwd=scratch, log=log, timeout=_SECONDS_TO_DESCRIBE
        )
        if not ended.ok or not answer.exists():
            last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
            require_space(scratch, last_line)
            raise BackportError(
                f"{path} {ended} while listing its packages and devices: {last_line}",
                sandbox.explain(last_line)
                or "Give --python the interpreter, 3.8 or newer, that builds the project.",
            )
        return dict(json.loads(answer.read_bytes()))


def locate_python(wanted: str | None, checkout: Path | None) -> str:
    if not wanted:
        prefixes = filter(None, map(os.environ.get, _ACTIVE_ENVIRONMENTS))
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


def _compilers(python: Interpreter) -> dict[str, str]:
    versions = {}
    for name, path in (("c++", python.cxx), ("nvcc", python.nvcc)):
        if path:
            command = [path, "--version"]
            done = subprocess.run(command, env=python.env, capture_output=True, check=False)
            number = re.search(rb"\d+\.\d+\.\d+", done.stdout)
            versions[name] = number[0].decode() if number else "unknown"
    return versions

"""`backport doctor`: whether this machine and this clone have what a backport needs."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from backport.build import Interpreter, find_interpreter
from backport.errors import BackportError
from backport.forge import open_forge
from backport.forge.local import LocalForge
from backport.git.commits import CommitWriter
from backport.pipeline.workspace import Workspace
from backport.secrets import redact


@dataclass(frozen=True)
class Diagnosis:
    topic: str
    state: Literal["ok", "optional", "problem"]
    finding: str
    remedy: str = ""


def examine(workspace: Workspace, python: str | None) -> Iterator[Diagnosis]:
    repo = workspace.repo
    yield Diagnosis("git", "ok", repo.text("--version"))
    yield _attempt("identity", lambda: CommitWriter(repo).committer.decode(errors="replace"))
    config = _attempt("config", lambda: f"format version {workspace.config.version}")
    yield config
    if config.state == "problem":
        return
    yield _attempt(
        "source", lambda: f"{workspace.source().name} on {workspace.remote or 'no remote'}"
    )
    yield _attempt("targets", lambda: ", ".join(branch.name for branch in workspace.targets()))
    yield _attempt("forge", lambda: _forge(workspace))
    wanted = python or workspace.config.python
    try:
        interpreter = find_interpreter(wanted, workspace.checkout, workspace.config.build.env)
    except BackportError as error:
        yield Diagnosis("python", "problem", error.cause, error.next_step)
    else:
        yield from _toolchain(interpreter)


def _attempt(topic: str, look: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(topic, "ok", look())
    except BackportError as error:
        return Diagnosis(topic, "problem", redact(error.cause), redact(error.next_step))


def _forge(workspace: Workspace) -> str:
    forge = open_forge(workspace.repo, workspace.remote, workspace.config.pr)
    forge.check_access()
    is_local = isinstance(forge, LocalForge)
    return "not a known forge, so a PR is written to a file" if is_local else "a token is set"


def _toolchain(python: Interpreter) -> Iterator[Diagnosis]:
    def program(name: str) -> str | None:
        return shutil.which(name, path=python.env["PATH"])

    other = "Install it there, or give --python the interpreter that builds the project."
    torch_npu = python.torch_npu
    yield Diagnosis("python", "ok", f"{python.version} at {python.path}")
    needs: list[tuple[str, str | None, Literal["optional", "problem"], str]] = [
        ("torch", python.torch, "problem", other),
        ("pytest", "installed" if python.has_pytest else None, "problem", other),
        ("c++", python.compilers.get("c++"), "problem", "Install g++ or clang."),
        ("ninja", program("ninja"), "optional", "`pip install ninja` makes rebuilds incremental."),
        ("ccache", program("ccache"), "optional", "With it, the two sides share compiled files."),
        ("nvcc", python.compilers.get("nvcc"), "optional", "The CUDA toolkit compiles CUDA code."),
        ("torch_npu", torch_npu, "optional", "Set BACKPORT_TORCH_NPU to compile NPU code."),
    ]
    for topic, found, state, remedy in needs:
        yield Diagnosis(topic, "ok", found) if found else Diagnosis(topic, state, "missing", remedy)
    devices = ", ".join(f"{name} ({model})" for name, model in python.devices.items())
    yield Diagnosis("devices", "ok", devices)

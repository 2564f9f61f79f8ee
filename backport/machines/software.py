"""What another machine needs in order to run our code: the code, its packages, Python and git.

The packages of this machine will do if their processor and Python are the same. Others are
installed in a folder here, by a command that we print, since the other machine may be offline.
"""

import importlib.metadata
import importlib.util
import os
import re
import shlex
import sys
import sysconfig
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from msgspec import Struct

import backport
from backport import cache
from backport.errors import BackportError
from backport.git.program import OLDEST_GIT
from backport.locks import digest

OWN_ABI: str = sysconfig.get_config_var("EXT_SUFFIX")
PACKAGES = {
    "GitPython": "git",
    **{name: name for name in ("gitdb", "smmap", "msgspec", "packaging", "platformdirs")},
    **{name: name for name in ("psutil", "pyflakes", "tomli", "vermin")},
    "PyYAML": "yaml",
    **{f"tree-sitter{end}": f"tree_sitter{end}".replace("-", "_") for end in ("", "-cpp", "-cuda")},
}
"""Each with its module. The packages for the terminal and the forge are not needed there."""

_SENT_PYTHON = "3.12"
_OLDEST_GLIBC = 17
_LEFT_OUT = {"__pycache__", "perl5", "libexec"}


class Facts(Struct, frozen=True):
    """What the agent says of its machine."""

    processor: str
    glibc: list[int]
    git: list[int]
    python: str
    """An interpreter that is new enough for our code, if there is one."""
    abi: str
    software: str
    """The folder for our bundles."""
    has: list[str]
    has_terminal: bool


class Bundle:
    """Files and folders that are sent together. Its name changes whenever they do."""

    def __init__(self, kind: str, places: Mapping[str, Path]) -> None:
        self._files = {
            os.path.normpath(f"{name}/{file.relative_to(place)}"): file
            for name, place in places.items()
            for file in _files_in(place)
        }
        states = [
            (name, (s := f.lstat()).st_size, s.st_mtime_ns) for name, f in self._files.items()
        ]
        self.name = f"{kind}-{digest(states)}"

    def write(self, file: IO[bytes]) -> None:
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=4) as archive:
            for name, path in self._files.items():
                archive.add(path, name, filter=_without_owner)


class Software(Struct, frozen=True):
    bundles: list[Bundle]
    command: list[str]
    env: dict[str, str]


def software_for(facts: Facts, module: str) -> Software:
    """Choose what a machine needs, and the command that calls a module's `main` there."""
    if not re.fullmatch(r"\w+", facts.processor):
        raise BackportError("does not say which processor it has")
    kit = cache.root().parent / "machines" / facts.processor
    needs_tools = not facts.python or tuple(facts.git) < OLDEST_GIT
    version = _version_in(facts.abi) if facts.python else _SENT_PYTHON
    steps, bundles, python, env = [], [], facts.python, {}
    if needs_tools and not (kit / "tools/bin/git").exists():
        steps.append(_command_for_tools(facts, kit / "tools"))
    if (installed := kit / f"packages-{version}").is_dir():
        packages = Bundle("packages", {".": installed})
    elif facts.abi == OWN_ABI:
        packages = Bundle("packages", dict(_own_packages()))
    else:
        steps.append(_command_for_packages(facts, version, installed))
    if steps:
        raise BackportError(
            "needs some programs that this machine has yet to download",
            f"Run this here, once: {' && '.join(steps)}",
        )
    if needs_tools:
        bundles.append(tools := Bundle("tools", {n: kit / "tools" / n for n in ("bin", "lib")}))
        python = python or f"{facts.software}/{tools.name}/bin/python{_SENT_PYTHON}"
        env["GIT_PYTHON_GIT_EXECUTABLE"] = f"{facts.software}/{tools.name}/bin/git"
    code = Bundle("backport", {"backport": Path(backport.__file__).parent})
    # With -I and -S, our packages and the project's do not meet.
    start = f"import sys; sys.path += sys.argv[1:]; from {module} import main; main()"
    folders = [f"{facts.software}/{each.name}" for each in (code, packages)]
    return Software([*bundles, code, packages], [python, "-I", "-S", "-c", start, *folders], env)


def _version_in(abi: str) -> str:
    if not (found := re.match(r"\.cpython-3(\d+)-", abi)):
        raise BackportError("has a kind of Python on which we cannot run")
    return f"3.{found[1]}"


def _own_packages() -> Iterator[tuple[str, Path]]:
    for module in PACKAGES.values():
        if (spec := importlib.util.find_spec(module)) and spec.origin:
            yield module, Path(spec.origin).parent


def _command_for_tools(facts: Facts, folder: Path) -> str:
    platform = "linux-64" if facts.processor == "x86_64" else f"linux-{facts.processor}"
    glibc = ".".join(map(str, facts.glibc))
    create = ["micromamba", "create", "--yes", "--always-copy", "--channel", "conda-forge"]
    create += ["--platform", platform, "--prefix", str(folder), f"python={_SENT_PYTHON}", "git"]
    return f"CONDA_OVERRIDE_GLIBC={glibc} {shlex.join(create)}"


def _command_for_packages(facts: Facts, version: str, folder: Path) -> str:
    newest = facts.glibc[1] if len(facts.glibc) > 1 else _OLDEST_GLIBC
    tags = ["manylinux2014", *(f"manylinux_2_{n}" for n in (_OLDEST_GLIBC, 28) if n <= newest)]
    pip = [sys.executable, "-m", "pip", "install", "--only-binary=:all:", "--no-compile"]
    pip += [f"--platform={tag}_{facts.processor}" for tag in tags]
    pip += [f"--python-version={version}", f"--target={folder}"]
    return shlex.join([*pip, *map(_pinned, PACKAGES)])


def _pinned(name: str) -> str:
    """Both machines must read code in the same way, so the parsers are the same."""
    is_parser = name.startswith("tree-sitter")
    return f"{name}=={importlib.metadata.version(name)}" if is_parser else name


def _files_in(place: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(place):
        inner[:] = sorted(set(inner) - _LEFT_OUT)
        yield from (Path(folder, name) for name in sorted(names))


def _without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return None if entry.linkname.startswith(("/", "../..")) else entry

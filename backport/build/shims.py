"""Scripts that stand in for the compilers. They add ccache, and count the lines of chosen units."""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from backport.build.interpreter import Interpreter

NOTES_FOLDER = "build/backport-coverage"
"""In a worktree: gcc's notes for each measured unit, and the folder that it was compiled in."""
USED_MARK = "used"
"""In the notes folder, if the build compiled anything through these scripts."""

_NAMES = ("cc", "c++", "gcc", "g++", "clang", "clang++")
_SCRIPT = """#!/bin/sh
unit= output= compiles= last=
for word; do
  [ "$last" = -o ] && output=$word
  case $word in
    -c) compiles=1 ;;
    -*) ;;
    *) {find_unit} ;;
  esac
  last=$word
done
if [ -z "$compiles$unit" ]; then
  # An object of an earlier build may be instrumented too. `-v` alone must not become a link step.
  [ -n "$output" ] && exec {compiler} "$@" {link_flags}
  exec {compiler} "$@"
fi
mkdir -p {notes} && : > {notes}/{used}
[ -z "$unit" ] && exec {launcher} {compiler} "$@"
# Early inlining would lose the lines of small functions.
{launcher} {compiler} "$@" --coverage -fno-early-inlining {shared_flags} || exit
stem=${{unit##*/}}
for notes in "${{output%.*}}.gcno" "$output-${{stem%.*}}.gcno" "${{stem%.*}}.gcno"; do
  [ -f "$notes" ] || continue
  name=$(printf %s "$PWD/$notes" | cksum | tr ' ' -)
  mv "$notes" {notes}/"$name.gcno" && printf %s "$PWD" > {notes}/"$name.folder"
done
"""
# They keep the worktree's path out of the object, so that ccache serves both sides. From gcc 11.
_SHARED_FLAGS = '-fprofile-dir=counts -fprofile-prefix-path="$(pwd -P)"'


def install(slot: Path, python: Interpreter, measured: Collection[str]) -> dict[str, str]:
    """Write the scripts for the worktree in `slot`, and return the variables that enable them."""
    tree, folder = slot / "tree", slot / "bin"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    env = {
        "PATH": f"{folder}:{python.env['PATH']}",
        "CCACHE_BASEDIR": str(tree),
        "CCACHE_NOHASHDIR": "1",
        # Its direct mode overlooks a new header that hides an old one.
        "CCACHE_NODIRECT": "1",
        "CCACHE_SLOPPINESS": "gcno_cwd",
        "CCACHE_IGNOREOPTIONS": "-fprofile-prefix-path=*",
        # For instrumented programs that the build runs. Tests write their counts elsewhere.
        "GCOV_PREFIX": str(folder / "counts"),
    }
    compilers = {name: python.program(name) for name in _usual_names()}
    for variable in ("CC", "CXX"):
        words = python.env.get(variable, "").split()
        if words and (real := python.program(words[0])) and Path(real).name != "ccache":
            compilers[Path(real).name] = real
            env[variable] = " ".join([Path(real).name, *words[1:]])
    ccache = python.program("ccache")
    for name, real in compilers.items():
        if real:
            (folder / name).write_text(_script(real, ccache, tree, measured))
            (folder / name).chmod(0o755)
    if ccache:
        launchers = {"CMAKE_CUDA_COMPILER_LAUNCHER": ccache}
        if python.nvcc:
            launchers["PYTORCH_NVCC"] = shlex.join([ccache, python.nvcc])
        env |= {name: value for name, value in launchers.items() if name not in python.env}
    return env


def forget_notes(tree: Path, measured: Iterable[str]) -> None:
    """Remove the notes of an earlier build, and make the next one compile the measured units."""
    shutil.rmtree(tree / NOTES_FOLDER, ignore_errors=True)
    for path in measured:
        if (tree / path).is_file():
            (tree / path).touch()


def _usual_names() -> list[str]:
    """List the compilers' names. Debian's Python builds with `x86_64-linux-gnu-gcc`."""
    machine = sysconfig.get_config_var("MULTIARCH")
    return [*_NAMES, *([f"{machine}-gcc", f"{machine}-g++"] if machine else [])]


def _script(compiler: str, ccache: str | None, tree: Path, measured: Collection[str]) -> str:
    real = Path(compiler).resolve()
    version = _gcc_version(compiler)
    units = " ".join(shlex.quote(str(tree / path)) for path in measured if version)
    return _SCRIPT.format(
        compiler=shlex.quote(compiler),
        launcher=shlex.quote(ccache) if ccache and real.name != "ccache" else "",
        find_unit=f'for each in {units}; do [ "$word" -ef "$each" ] && unit=$word; done',
        link_flags="-lgcov" if version else "",
        shared_flags=_SHARED_FLAGS if version >= 11 else "",
        notes=shlex.quote(str(tree / NOTES_FOLDER)),
        used=USED_MARK if version else "used-unmeasured",
    )


@cache
def _gcc_version(compiler: str) -> int:
    """Return the major version of gcc. It is 0 for another compiler, or if gcov has no JSON yet."""
    with suppress(OSError):
        command = [compiler, "-dM", "-E", "-xc", os.devnull]
        macros = subprocess.run(command, capture_output=True, check=False).stdout
        if b"__clang__" not in macros and (found := re.search(rb"__GNUC__ (\d+)", macros)):
            return int(found[1]) if int(found[1]) >= 9 else 0
    return 0

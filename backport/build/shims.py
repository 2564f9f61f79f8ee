"""Scripts that stand in for the compilers. They share work, and count the lines of chosen units."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from backport.build.compile_once import ANY_WORKTREE
from backport.build.interpreter import Interpreter, StandInUse
from backport.memory import remembered
from backport.temporary import make_empty, remove_tree

NOTES_FOLDER = "build/backport-coverage"
"""In a worktree: gcc's notes for each measured unit, and the folder that it was compiled in."""
COUNTS_FOLDER = "counts"
_GCOV_FILE = "gcov"
"""In the notes folder: the gcov that belongs to the compiler, if the build used these scripts."""

_LEFT_OUT = "left-out"
_ONCE = "compile-once"
_NAMES = ("cc", "c++", "gcc", "g++", "clang", "clang++")
_SCRIPT = """#!/bin/sh
unit= original= output= compiles= last=
for word; do
  [ "$last" = -o ] && output=$word
  case $word in
    -c) compiles=1 ;;
    -*) ;;
    *) while read -r each; do
        # By content, since some builds compile a copy.
        [ "${{word##*/}}" = "${{each##*/}}" ] && cmp -s "$word" "$each" || continue
        unit=$word original=$each
      done < {units} ;;
  esac
  last=$word
done
if [ -z "$compiles$unit" ]; then
  # An object of an earlier build may be instrumented too. `-v` alone must not become a link step.
  [ -n "$output" ] && exec {compiler} "$@" {link_flags} {same_paths}
  exec {compiler} "$@"
fi
mkdir -p {notes} && printf %s {gcov} > {notes}/{gcov_file}
set -- {first_flags} "$@" -g0 {same_paths} {flags}
{prefix}
[ -z "$unit" ] && exec {launcher} {compiler} "$@"
{launcher} {compiler} "$@" {counting} || exit
stem=${{unit##*/}}
for notes in "${{output%.*}}.gcno" "$output-${{stem%.*}}.gcno" "${{stem%.*}}.gcno"; do
  [ -f "$notes" ] || continue
  name=$(printf %s "$PWD/$notes" | cksum | tr ' ' -)
  mv "$notes" {notes}/"$name.gcno"
  printf '%s\\0%s\\0%s' "$PWD" "$unit" "$original" > {notes}/"$name.unit"
done
"""
# A build's own ccache would answer without running our script, and would turn off the one in it.
_CCACHE_SCRIPT = """#!/bin/sh
[ -x {folder}/"${{1##*/}}" ] && name=${{1##*/}} && shift && exec {folder}/"$name" "$@"
exec {ccache} "$@"
"""


def install(
    slot: Path,
    objects: Path,
    python: Interpreter,
    measured: Collection[str],
    left_out: Collection[str] = (),
) -> dict[str, str]:
    """Write the scripts for the worktree in `slot`, and return the variables that enable them.

    `objects` is the folder in which all the project's worktrees keep what they have compiled.
    """
    tree, folder = slot / "tree", slot / "bin"
    folder.mkdir(exist_ok=True)
    make_empty(slot / COUNTS_FOLDER)
    units = folder / "units"
    units.write_bytes(_listed(tree, measured))
    env = {
        "PATH": f"{folder}:{python.env['PATH']}",
        "CCACHE_BASEDIR": str(tree),
        "CCACHE_NOHASHDIR": "1",
        # Its direct mode overlooks a new header that hides an old one.
        "CCACHE_NODIRECT": "1",
        # For instrumented programs that the build runs. Tests write their counts elsewhere.
        "GCOV_PREFIX": str(slot / COUNTS_FOLDER),
    }
    compilers = {name: python.program(name) for name in _usual_names()}
    for variable in ("CC", "CXX"):
        words = python.env.get(variable, "").split()
        if words and (real := python.program(words[0])) and Path(real).name != "ccache":
            compilers[Path(real).name] = real
            env[variable] = " ".join([Path(real).name, *words[1:]])
    ccache = python.program("ccache")
    use = python.stand_in
    scripts = {
        name: _script(real, ccache, tree, units, use) for name, real in compilers.items() if real
    }
    once = [sys.executable, "-I", "-S", Path(__file__).with_name("compile_once.py"), objects, tree]
    scripts[_ONCE] = f'#!/bin/sh\nexec {shlex.join(map(str, once))} "$@"\n'
    if python.emulates:
        # The emulator's nvcc calls the scripts above. ccache cannot run it, and need not.
        scripts["nvcc"] = f'#!/bin/sh\nexec {shlex.quote(str(python.nvcc))} "$@"\n'
        (slot / _LEFT_OUT).write_bytes(_listed(tree, left_out))
        env["BACKPORT_LEFT_OUT"] = str(slot / _LEFT_OUT)
    if ccache:
        scripts["ccache"] = _CCACHE_SCRIPT.format(
            folder=shlex.quote(str(folder)), ccache=shlex.quote(ccache)
        )
    _write_scripts(folder, scripts, keep=units)
    if ccache and not python.emulates:
        launchers = {"CMAKE_CUDA_COMPILER_LAUNCHER": ccache}
        if python.nvcc:
            launchers["PYTORCH_NVCC"] = shlex.join([ccache, python.nvcc])
        env |= {name: value for name, value in launchers.items() if name not in python.env}
    return env


def _listed(tree: Path, paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{tree / path}\n" for path in paths))


def _write_scripts(folder: Path, scripts: dict[str, str], keep: Path) -> None:
    """Leave alone those that are right. Builds take a newer file for another compiler."""
    for file in folder.iterdir():
        is_right = (
            file.is_file()
            and not file.is_symlink()
            and os.fsdecode(file.read_bytes()) == scripts.get(file.name)
        )
        if file != keep and not (is_right and os.access(file, os.X_OK)):
            remove_tree(file)
    for name, text in scripts.items():
        if not (folder / name).exists():
            (folder / name).write_bytes(os.fsencode(text))
            (folder / name).chmod(0o755)


def forget_notes(tree: Path, units: Iterable[str]) -> None:
    """Remove the notes of an earlier build, and make the next one compile these units."""
    shutil.rmtree(tree / NOTES_FOLDER, ignore_errors=True)
    for path in units:
        if (tree / path).is_file():
            (tree / path).touch()


def gcov_of(notes: Path) -> str:
    """Return the gcov that reads a build's notes, or nothing if the build could make none."""
    return os.fsdecode((notes / _GCOV_FILE).read_bytes()) if (notes / _GCOV_FILE).exists() else ""


@dataclass(frozen=True)
class Notes:
    """gcc's notes for one measured unit."""

    file: Path
    folder: Path
    """Where the compiler ran."""
    compiled: Path
    original: Path
    """The unit in the worktree, of which `compiled` may be a copy."""

    def original_of(self, name: str, tree: Path) -> Path:
        """Return the file in the worktree that a name in these notes stands for."""
        if name.startswith(f"{ANY_WORKTREE}/"):
            name = str(tree) + name.removeprefix(ANY_WORKTREE)
        path = (self.folder / name).resolve()
        copy, original = self.compiled, self.original
        while copy != original and copy.name == original.name:
            copy, original = copy.parent, original.parent
        is_copied = path.is_relative_to(copy) and (original / path.relative_to(copy)).is_file()
        return original / path.relative_to(copy) if is_copied else path


def notes_in(notes: Path) -> Iterator[Notes]:
    for file in sorted(notes.glob("*.unit")):
        folder, unit, original = map(Path, os.fsdecode(file.read_bytes()).split("\0"))
        yield Notes(
            file.with_suffix(".gcno"), folder, (folder / unit).resolve(), original.resolve()
        )


def _gcov_beside(compiler: Path) -> str:
    """Find `gcov-12` for `g++-12`. Another version cannot read the notes."""
    name = re.sub(r"(g\+\+|gcc|c\+\+|cc)(?=(-[\d.]+)?$)", "gcov", compiler.name)
    own = shutil.which(name, path=str(compiler.parent)) if name != compiler.name else None
    return own or shutil.which("gcov") or ""


def _usual_names() -> list[str]:
    """List the compilers' names. Debian's Python builds with `x86_64-linux-gnu-gcc`."""
    machine = sysconfig.get_config_var("MULTIARCH")
    return [*_NAMES, *([f"{machine}-gcc", f"{machine}-g++"] if machine else [])]


def _script(
    compiler: str, ccache: str | None, tree: Path, units: Path, use: StandInUse | None
) -> str:
    real = Path(compiler).resolve()
    version = _gcc_version(compiler)
    can_measure = version >= 9  # Its gcov writes JSON.
    # Otherwise gcc loses the lines of small functions, and of those that only prefetch.
    keeping_lines = ["-fno-early-inlining", *(["-fno-ipa-modref"] if version >= 11 else [])]
    launcher = _ONCE if can_measure else ""
    prefix = ""
    if ccache:  # It answers first, since it may have a store that several machines share.
        prefix = f'export CCACHE_PREFIX="${{CCACHE_PREFIX:-{launcher}}}"'
        launcher = shlex.quote(ccache) if real.name != "ccache" else ""
    return _SCRIPT.format(
        compiler=shlex.quote(compiler),
        counting=shlex.join(["--coverage", *keeping_lines]),
        launcher=launcher,
        prefix=prefix,
        # Otherwise `__FILE__` would make each worktree's objects differ.
        same_paths=shlex.quote(f"-fmacro-prefix-map={tree}=.") if can_measure else "",
        units=shlex.quote(str(units)) if can_measure else os.devnull,
        link_flags="-lgcov" if can_measure else "",
        notes=shlex.quote(str(tree / NOTES_FOLDER)),
        gcov=shlex.quote(_gcov_beside(real) if can_measure else ""),
        gcov_file=_GCOV_FILE,
        # An emulator's headers must hide some of torch's.
        first_flags=shlex.quote(f"-I{use.toolkit}/include") if use and use.toolkit else "",
        flags=shlex.join(use.flags if use else ()),
    )


@remembered(4, lasting=True)
def _gcc_version(compiler: str) -> int:
    """Return the major version, or 0 for another compiler."""
    with suppress(OSError):
        command = [compiler, "-dM", "-E", "-xc", os.devnull]
        macros = subprocess.run(command, capture_output=True, check=False).stdout
        found = re.search(rb"__GNUC__ (\d+)", macros)
        return int(found[1]) if found and b"__clang__" not in macros else 0
    return 0

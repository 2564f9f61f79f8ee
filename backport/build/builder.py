"""Brings one cached worktree to a commit and builds it."""

import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from backport import cache, process
from backport.build.diagnostics import first_error
from backport.build.interpreter import Interpreter
from backport.build.leftovers import products, remove_leftovers
from backport.build.recipe import Recipe, detect, import_roots, unpack_wheel
from backport.build.sources import is_library, is_unit
from backport.config.verify import BuildConfig
from backport.errors import BackportError
from backport.git import Repo, Tree
from backport.git.diff import changed_files
from backport.git.worktree import Worktree
from backport.locks import digest, file_name, write_atomically
from backport.model import Build, Side, to_json
from backport.progress import Progress

_COMPILERS = ("cc", "c++", "gcc", "g++", "clang", "clang++")
_COUNTER = re.compile(rb"\[(\d+/\d+| *\d+%)\] ")
SIDE_NAMES: dict[Side, str] = {
    "backport": "the backport",
    "source": "the source commit",
    "target": "the target before the pick",
    "source-parent": "the source before the pick",
}


@dataclass(frozen=True)
class Built:
    """A worktree that may be used while its lock is held."""

    record: Build
    tree: Tree
    path: Path
    python: str
    env: dict[str, str]
    roots: list[str]

    @property
    def ok(self) -> bool:
        return self.record.result != "failed"


class _Stamp(msgspec.Struct):
    """Written when a build succeeds, and removed before the next one starts."""

    tree: str
    settings: str
    libraries: dict[str, tuple[int, int]]


@dataclass(frozen=True)
class Builder:
    repo: Repo
    interpreter: Interpreter
    config: BuildConfig
    progress: Progress
    logs: Path
    instrumented: bool = False
    """Compile with `--coverage`, in worktrees of their own."""

    @contextmanager
    def built(self, side: Side, commit: str, lineage: str) -> Iterator[Built]:
        """Commits of one `lineage`, such as a branch, share a worktree and its objects."""
        name = file_name(lineage, self.repo.git_dir, self.interpreter.toolchain, self.instrumented)
        with cache.entry("builds", name, f"the build of {lineage}", self.progress) as slot:
            tree = self.repo.tree(commit)
            worktree = Worktree(self.repo, slot / "tree")
            roots = import_roots(tree)
            env = self._environment(slot, roots)
            record = self._build(side, commit, worktree, env, roots)
            yield Built(record, tree, worktree.path, self.interpreter.path, env, roots)

    def _build(
        self, side: Side, commit: str, worktree: Worktree, env: dict[str, str], roots: list[str]
    ) -> Build:
        started = time.monotonic()
        tree = self.repo.tree(commit)
        recipe = detect(tree, self.interpreter.path, self.config.command)
        settings = digest(self.interpreter.fingerprint, recipe)
        stamp_file = worktree.path.with_name("stamp.json")
        stamp = cache.read(stamp_file, _Stamp)
        stamp_file.unlink(missing_ok=True)
        if not stamp and (interrupted := worktree.path.with_name("building")).exists():
            # A killed compiler can leave half an object file that looks new.
            worktree.remove()
            interrupted.unlink()
        worktree.check_out(commit)
        worktree.fill_submodules(commit)
        known = stamp and stamp.settings == settings and self.repo.has(stamp.tree)
        changes = changed_files(self.repo, stamp.tree, tree.id) if stamp and known else None
        record = Build(side, commit, "built", "up to date")
        if not (stamp and changes == [] and stamp.libraries == _libraries(worktree)):
            remove_leftovers(worktree, tree, changes)
            if recipe:
                record = self._run(side, commit, recipe, worktree, env, roots)
        if record.result != "failed":
            libraries = _libraries(worktree)
            if not recipe:
                record.result, record.detail = "not-needed", "the project has no build step"
            elif not libraries and any(map(is_unit, tree.files)):
                record.result = "no-extension"
                record.detail = f"`{recipe.name}` exited 0 but built no extension"
            write_atomically(stamp_file, to_json(_Stamp(tree.id, settings, libraries)))
        record.seconds = round(time.monotonic() - started, 1)
        return record

    def _run(
        self,
        side: Side,
        commit: str,
        recipe: Recipe,
        worktree: Worktree,
        env: dict[str, str],
        roots: list[str],
    ) -> Build:
        if not shutil.which(recipe.command[0], path=env["PATH"]):
            raise BackportError(f"{recipe.command[0]} is not installed.", "The project needs it.")
        log = self.logs / f"build-{side}{'-coverage' if self.instrumented else ''}.log"
        log.unlink(missing_ok=True)
        building = worktree.path.with_name("building")
        building.touch()
        with self.progress.step(f"Building {SIDE_NAMES[side]} ({recipe.name})") as update:

            def count(output: bytes) -> None:
                if counters := _COUNTER.findall(output):
                    update(counters[-1].decode().strip())

            ended = process.run(
                recipe.command,
                cwd=worktree.path,
                env=env,
                log=log,
                timeout=self.config.timeout,
                watch=count,
            )
        if ended.code >= 0 and not ended.limit:
            building.unlink()
        if ended.ok:
            if recipe.makes_wheel:
                unpack_wheel(worktree.path, roots)
            return Build(side, commit, "built", recipe.name, log=str(log))
        output = log.read_text(errors="replace").replace(f"{worktree.path}/", "")
        if "No space left on device" in output:
            raise BackportError("The disk filled up during the build.", "Try `backport clean`.")
        cause = f"the build {ended}" if ended.limit else first_error(output)
        return Build(side, commit, "failed", cause, log=str(log))

    def _environment(self, slot: Path, roots: list[str]) -> dict[str, str]:
        env = dict(self.interpreter.env)
        tree = slot / "tree"
        paths = [*(str(tree / root) for root in roots), env.get("PYTHONPATH")]
        env |= {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            # Extensions that are built on first use must not be shared between the sides.
            "TORCH_EXTENSIONS_DIR": str(tree / "build" / "torch_extensions"),
            "CCACHE_BASEDIR": str(tree),
            "CCACHE_NOHASHDIR": "1",
            # Its direct mode overlooks a new header that hides an old one.
            "CCACHE_NODIRECT": "1",
        }
        ccache = shutil.which("ccache", path=env["PATH"])
        shims = slot / "bin"
        shutil.rmtree(shims, ignore_errors=True)
        shims.mkdir()
        for name in _COMPILERS:
            if (real := shutil.which(name, path=env["PATH"])) and self.instrumented:
                # Last, so that they win; `-v` alone must not turn into a link step.
                compiler = shlex.quote(real)
                script = f'[ $# = 1 ] && exec {compiler} "$1"\nexec {compiler} "$@" --coverage -O0'
                (shims / name).write_text(f"#!/bin/sh\n{script}\n")
                (shims / name).chmod(0o755)
            elif real and ccache:
                (shims / name).symlink_to(ccache)
        if ccache and not self.instrumented:
            env.setdefault("CMAKE_CUDA_COMPILER_LAUNCHER", ccache)
            toolkit = env.get("CUDA_HOME")
            if nvcc := shutil.which("nvcc", path=f"{toolkit}/bin" if toolkit else env["PATH"]):
                env.setdefault("PYTORCH_NVCC", shlex.join([ccache, nvcc]))
        return env | {"PATH": f"{shims}{os.pathsep}{env['PATH']}"}


def _libraries(worktree: Worktree) -> dict[str, tuple[int, int]]:
    """The size and time of each library that the build made."""
    files = {path: worktree.path / path for path in products(worktree) if is_library(path)}
    stats = {path: file.stat() for path, file in files.items() if file.exists()}
    return {path: (stat.st_size, stat.st_mtime_ns) for path, stat in stats.items()}

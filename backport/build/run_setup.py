"""Runs `setup.py ARGUMENT...` in the user's interpreter, Python 3.8 or newer, on every core.

Without ninja, setuptools compiles one file after another. Here each gets a process, since torch
changes the compiler's settings for each file. The compiler's commands stay the same.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import multiprocessing
import os
import runpy
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from typing import Any, Callable

_inherited: list[Callable[[str], list[str]]] = []
"""What the forks call. A compiler that torch has changed cannot be pickled."""


def _jobs() -> int:
    chosen = os.environ.get("MAX_JOBS", "")
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return int(chosen) if chosen.isdigit() else cores


def _compile_one(source: str) -> list[str]:
    return _inherited[-1](source)


def _in_parallel(compile: Callable[..., list[str]]) -> Callable[..., list[str]]:
    @functools.wraps(compile)
    def compile_each(compiler: Any, sources: list[str], *args: Any, **kwargs: Any) -> list[str]:
        jobs = min(_jobs(), len(sources))
        # A fork would copy the locks of a build that already works in threads.
        if jobs < 2 or threading.active_count() > 1:
            return compile(compiler, sources, *args, **kwargs)
        _inherited.append(lambda source: compile(compiler, [source], *args, **kwargs))
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
            return [name for names in pool.map(_compile_one, sources) for name in names]

    return compile_each


def main() -> None:
    sys.path[0] = os.getcwd()
    # pickle finds a function through its module, and `__main__` is about to be setup.py.
    _compile_one.__module__ = "_backport_run_setup"
    sys.modules[_compile_one.__module__] = sys.modules[__name__]
    with contextlib.suppress(ImportError):
        importlib.import_module("setuptools")  # It decides which distutils is used.
        compiler = importlib.import_module("distutils.ccompiler").CCompiler
        compiler.compile = _in_parallel(compiler.compile)
    runpy.run_path(os.path.abspath("setup.py"), run_name="__main__")


if __name__ == "__main__":
    main()

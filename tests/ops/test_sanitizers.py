"""The CPU kernels under AddressSanitizer and UndefinedBehaviorSanitizer."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from backport_ops.build import build

from tests.ops.support import require_toolchain

pytestmark = pytest.mark.slow

SANITIZE = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize=vptr"


def runtime(compiler, name):
    asked = subprocess.run([*compiler, f"-print-file-name={name}"], capture_output=True, text=True)
    if not os.path.isabs(path := asked.stdout.strip()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the compiler has no {name}")
    return path


def test_kernels_stay_in_bounds(monkeypatch):
    compiler = require_toolchain("cpu").compiler
    # Python is not linked with libstdc++, which AddressSanitizer must find to follow exceptions.
    preload = " ".join(runtime(compiler, name) for name in ("libasan.so", "libstdc++.so"))
    monkeypatch.setenv("CXXFLAGS", f"-O0 {SANITIZE} -fno-sanitize-recover=all")
    monkeypatch.setenv("LDFLAGS", SANITIZE)
    build("cpu")

    run = subprocess.run(
        [sys.executable, Path(__file__).with_name("sanitized_run.py")],
        env={**os.environ, "LD_PRELOAD": preload, "ASAN_OPTIONS": "detect_leaks=0:symbolize=0"},
        capture_output=True,
        text=True,
    )
    assert run.stdout == "all samples ran\n", run.stderr[-4000:]
    assert "ERROR: AddressSanitizer: heap-" in run.stderr

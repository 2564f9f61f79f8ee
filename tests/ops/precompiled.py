"""Precompiles ATen's headers, which are most of the work of compiling an NPU file.

The library's own build does not: the file takes 250 MB, and saves no time on many cores.
"""

import hashlib
import os
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from backport_ops.build import build
from backport_ops.build.cache import cache_root
from filelock import FileLock

from tests.ops.support import require_toolchain

# Only those that each NPU file reads anyway, through cann.h.
HEADERS = "#include <ATen/core/Tensor.h>\n#include <torch/library.h>\n"


@contextmanager
def precompiled_npu_headers():
    """NPU builds use them inside this block. Gives the toolchain that does so."""
    toolchain = require_toolchain("npu")
    key = hashlib.sha256(repr((toolchain, HEADERS, torch.__version__)).encode()).hexdigest()[:16]
    header = cache_root() / f"headers-{key}.h"
    with FileLock(f"{header}.lock"):
        if not Path(f"{header}.gch").exists():
            header.write_text(HEADERS)
            command = [*toolchain.compiler, *toolchain.flags, header, "-o", f"{header}.new"]
            subprocess.run(command, check=True)
            os.replace(f"{header}.new", f"{header}.gch")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CXXFLAGS", shlex.join(["-include", str(header)]), prepend=" ")
        # Without these, ccache passes over every file that uses a precompiled header.
        patch.setenv("CCACHE_SLOPPINESS", "pch_defines,time_macros")
        yield require_toolchain("npu")


def build_npu():
    with precompiled_npu_headers():
        return build("npu")

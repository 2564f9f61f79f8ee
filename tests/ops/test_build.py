"""Building: incremental, never stale, locked, and clear when it cannot."""

import ctypes
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import backport_ops
import pytest
from backport_ops.build import KERNELS, BuildError, build
from backport_ops.build.cache import build_library
from backport_ops.build.toolchain import find_toolchain

pytestmark = pytest.mark.slow

SOURCES = {
    "common/value.h": b"constexpr int kValue = 1;",
    "cpu/first.cpp": b'#include "common/value.h"\n'
    b'extern "C" [[gnu::visibility("default")]] int first() { return kValue; }',
    "cpu/second.cpp": b'extern "C" [[gnu::visibility("default")]] int second() { return 2; }',
}


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Builds small sources; gives the loaded library and the files that were compiled."""
    monkeypatch.setenv("BACKPORT_OPS_CACHE", str(tmp_path / "a cache with $paces"))

    def make(sources, owner="test"):
        lines = []
        toolchain = replace(find_toolchain("cpu"), link_flags=())
        library = build_library(toolchain, sources, owner, lines.append)
        compiled = {Path(line.split()[-1]).name for line in lines if "] compile" in line}
        return ctypes.CDLL(library), compiled

    return make


def test_only_what_changed_is_compiled(make):
    assert make(SOURCES)[1] == {"first.cpp", "second.cpp"}
    assert make(SOURCES)[1] == set()
    library, compiled = make({**SOURCES, "common/value.h": b"constexpr int kValue = 7;"})
    assert (library.first(), compiled) == (7, {"first.cpp"})
    library, compiled = make(SOURCES)
    assert (library.first(), compiled) == (1, {"first.cpp"})


def test_deleted_files_are_gone_from_the_build(make):
    make(SOURCES)
    library, _ = make({name: text for name, text in SOURCES.items() if "second" not in name})
    assert library.first() == 1 and not hasattr(library, "second")
    with pytest.raises(BuildError, match=r"common/value\.h"):
        make({name: text for name, text in SOURCES.items() if "value" not in name})


def test_new_flags_rebuild(make, monkeypatch):
    make(SOURCES)
    monkeypatch.setenv("CXXFLAGS", "-Dsecond=renamed")
    assert make(SOURCES)[0].renamed() == 2


def test_a_compile_error_is_quoted_and_no_old_library_is_used(make):
    make(SOURCES)
    for _ in range(2):
        with pytest.raises(BuildError, match=r"kernels/cpu/second\.cpp:1:.*error.*\nFull log: "):
            make({**SOURCES, "cpu/second.cpp": b"int second() { return missing; }"})
    assert make(SOURCES)[0].second() == 2


def test_builds_at_the_same_time_compile_once(make):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(make, [SOURCES] * 4))
    assert [library.first() for library, _ in results] == [1] * 4
    assert sorted(len(compiled) for _, compiled in results) == [0, 0, 0, 2]


@pytest.mark.skipif(not shutil.which("ccache"), reason="ccache is not installed")
def test_ccache_serves_a_second_copy(make, tmp_path, monkeypatch):
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    monkeypatch.setenv("CCACHE_STATSLOG", str(tmp_path / "statistics"))
    monkeypatch.setenv("CXXFLAGS", "-g")
    for copy in ("one", "two"):
        monkeypatch.setenv("BACKPORT_OPS_CACHE", str(tmp_path / copy / "cache"))
        make(SOURCES, copy)
    assert (tmp_path / "statistics").read_text().split().count("cache_miss") == 2


@pytest.mark.parametrize(
    ("backend", "variable", "message"),
    [
        ("cpu", "CXX", "C\\+\\+ compiler .* was not found"),
        ("cuda", "CUDA_HOME", "nvcc was not found"),
        ("npu", "BACKPORT_TORCH_NPU", "has no lib/libtorch_npu.so"),
    ],
)
def test_a_missing_tool_is_named(backend, variable, message, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, str(tmp_path / "nothing"))
    with pytest.raises(BuildError, match=message):
        build(backend)


def test_a_cache_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BACKPORT_OPS_CACHE", str(tmp_path / "file"))
    with pytest.raises(BuildError, match="Set BACKPORT_OPS_CACHE to a writable folder"):
        build("cpu")


FIRST_USE = """
import sys, torch, backport_ops
print(torch.ops.backport_ops.psa_mask(torch.ones(1, 1, 1, 1), 0, (1, 1)).item())
try:
    backport_ops.nms(torch.ones(1, 4), torch.ones(1), 0.5)
except NotImplementedError as error:
    print(str(error).partition(" in ")[0])
print("torch._dynamo" in sys.modules)
"""


def test_a_copy_builds_its_own_sources_on_first_use(tmp_path):
    package = tmp_path / "backport_ops"
    shutil.copytree(Path(backport_ops.__file__).parent, package)
    shutil.copytree(KERNELS, package / "kernels", dirs_exist_ok=True)
    for source in (package / "kernels" / "cpu").glob("*.cpp"):
        if source.stem != "psa_mask":
            source.unlink()
    environment = {**os.environ, "BACKPORT_OPS_CACHE": str(tmp_path / "cache")}

    def python(*args):
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        return subprocess.run([sys.executable, *args], **options)

    used = python("-c", FIRST_USE)
    assert used.stdout.splitlines() == ["1.0", "nms has no cpu kernel", "False"], used.stderr

    # The edit keeps the file's time, as unpacking an archive would.
    source = package / "kernels" / "cpu" / "psa_mask.cpp"
    before = source.stat()
    source.write_text('#include "edited.h"\n')
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    built = python("-m", "backport_ops.build", "cpu")
    assert built.returncode == 1
    assert "edited.h" in built.stderr and "Traceback" not in built.stderr

"""Builds are detected, incremental and never stale. Real compilers, no torch headers."""

import dataclasses
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from backport import cache
from backport.build import Builder
from backport.build.diagnostics import first_error
from backport.config.verify import BuildConfig
from backport.errors import BackportError
from backport.progress import Progress
from tests.building.damage import HARMS
from tests.support.sandbox import interpreter_at, with_env

pytestmark = pytest.mark.slow

MODULE = """\
#include <Python.h>
#include "value.h"
__attribute__((weak)) int extra(void) { return 0; }
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", NULL, -1, NULL};
PyMODINIT_FUNC PyInit__C(void) {
  PyObject* made = PyModule_Create(&module);
  PyModule_AddIntConstant(made, "value", VALUE + extra());
  return made;
}
"""
SOURCES = {
    "lib/module.c": MODULE,
    "lib/extra.c": "int extra(void) { return 100; }\n",
    "include/value.h": "#define VALUE 1\n",
    "pkg/__init__.py": "",
}
EXTENSION = 'Extension("pkg._C", sorted(glob.glob("lib/*.c")), include_dirs=["include"])'
SETUP = (
    f"import glob\nfrom setuptools import *\nsetup(packages=['pkg'], ext_modules=[{EXTENSION}])\n"
)
INCLUDE = "$(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path(\"include\"))')"
# Like many hand-written ones, it knows nothing of headers.
MAKEFILE = f"""\
kernels: pkg/_C.so
pkg/_C.so: $(patsubst %.c,%.o,$(wildcard lib/*.c))
\tcc -shared -o $@ $^
%.o: %.c
\tcc -fPIC -Iinclude -I{INCLUDE} -c -o $@ $<
"""
NINJA = """\
import glob, os, subprocess, sysconfig
os.makedirs("build", exist_ok=True)
objects = {f"build/{os.path.basename(path)}.o": path for path in sorted(glob.glob("lib/*.c"))}
flags = f"-fPIC -Iinclude -I{sysconfig.get_path('include')} -MMD -MF $out.d"
rules = f"builddir = build\\nrule cc\\n command = cc {flags} -c -o $out $in\\n depfile = $out.d\\n"
rules += "rule link\\n command = cc -shared -o $out $in\\n"
rules += "".join(f"build {target}: cc {path}\\n" for target, path in objects.items())
open("build/build.ninja", "w").write(rules + f"build pkg/_C.so: link {' '.join(objects)}\\n")
subprocess.run(["ninja", "-v", "-f", "build/build.ninja"], check=True)
"""
BACKEND = """\
import glob, subprocess, sysconfig, zipfile
def build_wheel(folder, settings=None):
    include = sysconfig.get_path("include")
    command = ["cc", "-shared", "-fPIC", "-Iinclude", f"-I{include}", "-o", "out.bin"]
    subprocess.run(command + glob.glob("lib/*.c"), check=True)
    with zipfile.ZipFile(f"{folder}/pkg-1-py3-none-any.whl", "w") as wheel:
        wheel.write("out.bin", "pkg/_C.so")
        wheel.write("pkg/__init__.py")
"""
STYLES = {
    "setup.py": {"setup.py": SETUP},
    "make": {"Makefile": MAKEFILE},
    "ninja": {"Makefile": "kernels:\n\t$(PYTHON) generate.py\n", "generate.py": NINJA},
    "backend": {
        "pyproject.toml": '[build-system]\nbuild-backend = "own"\nbackend-path = ["tools"]\n',
        "tools/own.py": BACKEND,
    },
}


@pytest.fixture(scope="module")
def interpreter():
    return interpreter_at(sys.executable)


class Heard(Progress):
    def __init__(self):
        self.titles, self.details = [], []

    @contextmanager
    def step(self, title):
        self.titles.append(title)
        yield self.details.append


@pytest.fixture
def builder(project, interpreter, tmp_path):
    with project.open() as repo:
        yield Builder(repo, interpreter, BuildConfig(), Heard(), tmp_path / "logs")


def value(builder, commit):
    with builder.built("backport", commit, "2.x") as built:
        assert built.record.result == "built", built.record
        command = [built.python, "-c", "from pkg import _C; print(_C.value)"]
        return int(subprocess.check_output(command, cwd="/", env=built.sandbox.env))


def compiled(builder):
    lines = (builder.logs / "build-backport.log").read_text().splitlines()
    return sorted(word for line in lines for word in line.split() if word.endswith(".c"))


@pytest.mark.parametrize("style", STYLES)
def test_a_changed_header_a_deleted_source_and_a_hiding_header_all_rebuild(project, builder, style):
    first = project.commit("Start", SOURCES | STYLES[style])
    assert value(builder, first) == 101
    assert value(builder, project.commit("Header", {"include/value.h": "#define VALUE 2\n"})) == 102
    assert value(builder, project.commit("Delete", {"lib/extra.c": None})) == 2
    assert value(builder, project.commit("Hide", {"lib/value.h": "#define VALUE 3\n"})) == 3
    assert value(builder, first) == 101


@pytest.mark.parametrize(("style", "last"), [("ninja", "3 of 3"), ("setup.py", "pkg._C")])
def test_a_build_says_how_far_it_is(project, builder, style, last):
    value(builder, project.commit("Start", SOURCES | STYLES[style]))
    assert builder.progress.details[-1] == last


@pytest.mark.parametrize("style", ["make", "ninja"])
def test_only_the_edited_source_is_compiled_again(project, builder, style):
    value(builder, project.commit("Start", SOURCES | STYLES[style]))
    edit = project.commit("Edit", {"lib/extra.c": "int extra(void) { return 7; }\n"})
    assert value(builder, edit) == 8
    assert compiled(builder) == ["lib/extra.c"]
    builder.progress.titles.clear()
    assert value(builder, edit) == 8
    assert builder.progress.titles == []


def test_another_environment_rebuilds(project, builder, interpreter):
    header = {"include/value.h": "#ifndef VALUE\n#define VALUE 1\n#endif\n"}
    commit = project.commit("Start", SOURCES | STYLES["setup.py"] | header)
    assert value(builder, commit) == 101
    other = with_env(interpreter, {"CFLAGS": "-DVALUE=5"})
    assert value(Builder(builder.repo, other, BuildConfig(), Heard(), builder.logs), commit) == 105


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_cache_entry_is_rebuilt(project, builder, harm):
    commit = project.commit("Start", SOURCES | STYLES["ninja"])
    value(builder, commit)
    slot = next(cache.root().glob("builds/*"))
    products = ["pkg/_C.so", "build/extra.c.o", "build/.ninja_log"]
    for victim in ["../stamp.json", ".git/HEAD", ".git/index", *products]:
        HARMS[harm](slot / "tree" / victim)
        assert value(builder, commit) == 101, victim


@pytest.mark.parametrize("victim", ["lib/extra.c", "lib/extra.o"])
def test_damage_does_not_reach_the_next_commit_s_build(project, builder, victim):
    value(builder, project.commit("Start", SOURCES | STYLES["make"]))
    HARMS["zeroed"](next(cache.root().glob(f"builds/*/tree/{victim}")))
    assert value(builder, project.commit("Edit", {"lib/module.c": MODULE + "\n"})) == 101


def test_a_library_that_a_test_replaced_is_not_used_again(project, builder):
    commit = project.commit("Start", SOURCES | STYLES["make"])
    with builder.built("backport", commit, "2.x") as built:
        (built.path / "pkg/_C.so").write_text("replaced")
    assert value(builder, commit) == 101


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_disk_is_an_error_and_half_an_object_is_not_trusted(project, builder, tmp_path):
    (full := tmp_path / "shown/full").parent.mkdir()
    python = with_env(builder.interpreter, {"SHOWN": str(full.parent)})
    builder = Builder(builder.repo, python, BuildConfig(), Heard(), builder.logs)
    fills_up = f"\t! test -e {full} || {{ : > $@; cat $< > /dev/full; }}\n"
    commit = project.commit("Start", SOURCES | {"Makefile": MAKEFILE + fills_up})
    full.touch()
    with pytest.raises(BackportError, match="A disk filled up") as raised:
        value(builder, commit)
    assert (raised.value.exit_code, "backport clean" in raised.value.next_step) == (4, True)
    full.unlink()
    assert value(builder, commit) == 101


def test_any_failure_on_a_full_disk_is_the_disk_s(project, builder, monkeypatch):
    commit = project.commit("Start", SOURCES | {"Makefile": "kernels:\n\tfalse\n"})
    monkeypatch.setattr("backport.build.disk._LEAST_FREE_BYTES", float("inf"))
    with pytest.raises(BackportError, match=r"The disk that holds .* is full"):
        value(builder, commit)


@pytest.mark.parametrize(
    ("command", "says"),
    [("echo \"No module named 'torch'\"; false", "needs torch"), ("$CXX", r"no C\+\+ compiler")],
)
def test_a_lack_of_tools_is_not_the_commit_s_fault(project, builder, interpreter, command, says):
    env = interpreter.env | {"CXX": "absent++"}
    bare = with_env(interpreter, env, torch_error="ModuleNotFoundError")
    lacking = Builder(builder.repo, bare, BuildConfig(command=command), Heard(), builder.logs)
    with pytest.raises(BackportError, match=says):
        value(lacking, project.git("rev-parse", "HEAD"))


def test_pure_python_has_no_build(project, builder):
    commit = project.commit("Start", {"src/pkg/__init__.py": "", "Makefile": "all:\n\tfalse\n"})
    with builder.built("backport", commit, "2.x") as built:
        assert (built.record.result, built.roots) == ("not-needed", ["src", "."])


def test_submodules_are_filled_without_touching_the_config(project, builder, tmp_path):
    inner = type(project).create(tmp_path / "inner")
    project.git("config", "--global", "protocol.file.allow", "always")
    project.git("submodule", "add", "-q", str(inner.remote), "third_party")
    commit = project.commit("Vendor")
    project.git("config", "--remove-section", "submodule.third_party")
    config = (project.root / ".git/config").read_text()
    with builder.built("backport", commit, "2.x") as built:
        assert (built.path / "third_party/README.md").exists()
    assert (project.root / ".git/config").read_text() == config


def test_a_build_that_hangs_is_stopped(project, builder, interpreter):
    config = BuildConfig(command="sleep 100", timeout=0.3)
    hanging = Builder(builder.repo, interpreter, config, Heard(), builder.logs)
    with hanging.built("backport", project.git("rev-parse", "HEAD"), "2.x") as built:
        assert built.record.detail == "the build was stopped at its time limit of 0.3 s"


def test_a_second_run_waits_and_cleaning_spares_what_is_in_use(project, builder):
    commit = project.commit("Start", SOURCES | STYLES["make"])
    with builder.built("backport", commit, "2.x") as built:
        waiter = threading.Thread(target=value, args=(builder, commit))
        waiter.start()
        while not builder.progress.titles[-1].startswith("Waiting for another run"):
            assert waiter.is_alive()
            waiter.join(0.01)
        assert cache.trim(0) == 0
    waiter.join()
    assert "Freed" in project.backport("clean").out
    assert not built.path.exists()
    assert value(builder, commit) == 101


@pytest.mark.skipif(not shutil.which("ccache"), reason="ccache is not installed")
def test_ccache_serves_one_side_what_the_other_compiled(project, builder, monkeypatch, tmp_path):
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    own = interpreter_at(sys.executable)
    commit = project.commit("Start", SOURCES | STYLES["setup.py"])
    for lineage in ("2.x", "source"):
        with Builder(builder.repo, own, BuildConfig(), Heard(), builder.logs).built(
            "backport", commit, lineage
        ) as built:
            assert built.ok
    stats = subprocess.check_output(["ccache", "--print-stats"], text=True)
    assert "preprocessed_cache_hit\t2\n" in stats


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (
            "[1/2] c++ -Werror -o a\nFAILED: a\na.cpp:3:1: warning: x\nb.h:9:2: error: y\n",
            "b.h:9:2",
        ),
        ('k.cu(12): error: identifier "q" is undefined\nninja: build stopped\n', "k.cu(12): error"),
        ("Traceback:\n  raise error\nModuleNotFoundError: No module named 'torch'\n", "ModuleNotF"),
        (
            "a.c:(.text+0x5): undefined reference to `f'\ncollect2: error: ld returned 1\n",
            "a.c:(.t",
        ),
    ],
)
def test_the_first_real_error_is_found(output, expected):
    assert first_error(output).startswith(expected)


def test_setuptools_compiles_files_at_the_same_time(project, builder):
    # Each compiler goes on only when both have started.
    meeting = (
        "import glob, os, time\nfrom setuptools import *\nfrom distutils.unixccompiler import *\n"
        "def after_meeting(*args, compile=UnixCCompiler._compile):\n"
        "    open(f'{os.getpid()}.here', 'w').close()\n"
        "    assert any(glob.glob('*.here')[1:] or time.sleep(0.1) for _ in range(300))\n"
        "    compile(*args)\n"
        "UnixCCompiler._compile = after_meeting\n"
    )
    python = with_env(builder.interpreter, {"MAX_JOBS": "2"})
    commit = project.commit("Start", SOURCES | {"setup.py": meeting + SETUP})
    assert value(dataclasses.replace(builder, interpreter=python), commit) == 101

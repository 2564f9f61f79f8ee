"""Objects are shared and headers are precompiled, and the code is what gcc alone would make."""

import subprocess
import sys
from pathlib import Path

import pytest

from backport.build import compile_once

pytestmark = pytest.mark.slow

HEAVY = "#pragma once\n#include <map>\n#include <sstream>\nconstexpr int kStep = STEP;\n"
UNIT = """#include "heavy.h"
const char* where() { return __FILE__; }
float op(float x) { std::map<int, float> m{{%d, x}}; return m.begin()->second * kStep + x / 3; }
"""


class Site:
    """Two worktrees and a store. The compiler notes what it is asked for."""

    def __init__(self, folder):
        self.folder, self.store, self.calls = folder, folder / "store", folder / "calls"
        self.store.mkdir()
        self.compiler = folder / "g++"
        self.compiler.write_text(f'#!/bin/sh\necho "$@" >> {self.calls}\nexec g++ "$@"\n')
        self.compiler.chmod(0o755)
        for tree in ("one", "two"):
            self.write(f"{tree}/include/heavy.h", HEAVY)
            for n in range(3):
                self.write(f"{tree}/op{n}.cpp", UNIT % n)

    def write(self, path, text):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def run(self, tree, unit, *flags, plain=False):
        tree = self.folder / tree
        once = [sys.executable, "-I", "-S", compile_once.__file__, self.store, tree]
        words = [self.compiler, "-O2", "-DSTEP=2", f"-I{tree}/first", f"-I{tree}/include", *flags]
        words += [f"-fmacro-prefix-map={tree}=.", "-c", tree / unit, "-o", "out.o"]
        self.calls.write_text("")
        return subprocess.run(words if plain else once + words, cwd=tree, capture_output=True)

    def code(self, tree, unit, *flags, plain=False):
        done = self.run(tree, unit, *flags, plain=plain)
        assert done.returncode == 0, done.stderr
        return subprocess.check_output(["objdump", "-drs", "out.o"], cwd=self.folder / tree)

    @property
    def steps(self):
        names = {"-E": "preprocess", "c++-header": "precompile", "-c": "compile"}
        return [names[word] for word in self.calls.read_text().split() if word in names]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_the_second_unit_precompiles_and_the_code_stays_the_same(site):
    for n, middle in enumerate(([], ["precompile"], [])):
        made = site.code("one", f"op{n}.cpp")
        assert site.steps == ["preprocess", *middle, "compile"]
        assert made == site.code("one", f"op{n}.cpp", plain=True)
    assert len(list(site.store.glob("*.gch"))) == 1


def test_a_unit_with_one_more_small_include_uses_the_same_header(site):
    for n in range(2):
        site.code("one", f"op{n}.cpp")
    site.write("one/include/heavy.h", HEAVY.replace("constexpr", "#include <csetjmp>\nconstexpr"))
    for n in range(2):
        made = site.code("one", f"op{n}.cpp")
        assert site.steps == ["preprocess", "compile"]
        assert made == site.code("one", f"op{n}.cpp", plain=True)


def test_another_worktree_compiles_nothing_and_still_lists_its_own_headers(site):
    made = site.code("one", "op0.cpp", "-MMD")
    assert site.code("two", "op0.cpp", "-MMD") == made
    assert site.steps == []
    listed = (site.folder / "two/out.d").read_text()
    assert listed.startswith("out.o:") and f"{site.folder}/two/include/heavy.h" in listed


@pytest.mark.parametrize(
    ("files", "flags"),
    [
        ({"include/heavy.h": HEAVY.replace("STEP", "7")}, []),
        ({"first/heavy.h": HEAVY.replace("STEP", "7")}, []),
        ({}, ["-USTEP", "-DSTEP=7"]),
        ({}, ["-ffast-math"]),
        ({}, ["-O0"]),
    ],
)
def test_whatever_changes_the_code_is_compiled_again(site, files, flags):
    old = [site.code("one", f"op{n}.cpp") for n in range(2)]
    for path, text in files.items():
        site.write(f"two/{path}", text)
    made = site.code("two", "op1.cpp", *flags)
    assert made != old[1]
    assert made == site.code("two", "op1.cpp", *flags, plain=True)


def test_a_unit_that_asks_for_a_header_is_preprocessed_each_time(site):
    asks = '#if __has_include("new.def")\nint more;\n#endif\n'
    site.write("one/op0.cpp", asks + UNIT % 0)
    site.code("one", "op0.cpp")
    site.write("one/new.def", "")
    assert site.code("one", "op0.cpp") == site.code("one", "op0.cpp", plain=True)


def test_an_outside_header_that_changed_is_read_again(site):
    site.write("one/op0.cpp", '#include "extra.h"\nint value = VALUE;\n')
    for value in ("1", "22"):
        site.write("outside/extra.h", f"#define VALUE {value}\n")
        flag = f"-I{site.folder}/outside"
        assert site.code("one", "op0.cpp", flag) == site.code("one", "op0.cpp", flag, plain=True)


@pytest.mark.parametrize("pattern", ["*.o", "*.gch"])
def test_a_damaged_store_gives_the_same_code(site, pattern):
    for n in range(2):
        site.code("one", f"op{n}.cpp")
    for file in site.store.glob(pattern):
        file.write_bytes(file.read_bytes()[:200])
    for unit in ("op1.cpp", "op2.cpp"):
        assert site.code("two", unit) == site.code("two", unit, plain=True)


def test_an_error_is_reported_in_the_compilers_own_words(site):
    site.code("one", "op0.cpp")
    site.write("one/op1.cpp", '#include "heavy.h"\nint op() { return missing; }\n')
    ours, plain = site.run("one", "op1.cpp"), site.run("one", "op1.cpp", plain=True)
    assert (ours.returncode, ours.stderr) == (1, plain.stderr)


def test_a_counted_unit_is_shared_with_its_notes(site):
    plain = site.code("one", "op0.cpp")
    counted = site.code("one", "op0.cpp", "--coverage")
    assert site.code("two", "op0.cpp", "--coverage") == counted != plain
    assert site.steps == []
    one, two = (Path(site.folder, tree, "out.gcno").read_bytes() for tree in ("one", "two"))
    assert one == two and f"{compile_once.ANY_WORKTREE}/op0.cpp".encode() in two
    assert site.code("two", "op0.cpp") == plain


def test_a_counted_unit_knows_its_file_by_the_usual_name(site):
    site.write("one/op0.cpp", "const char* where() { return __builtin_FILE(); }\n")
    site.code("one", "op0.cpp", "--coverage")
    assert b"./op0.cpp\0" in (site.folder / "one/out.o").read_bytes()


def test_the_flags_of_condas_python_are_understood(site):
    for tree in ("one", "two"):
        site.code(tree, "op0.cpp", "-pthread", "-B", "/opt/compiler_compat", "-Wl,--sysroot=/")
    assert site.steps == []


def test_a_flag_that_writes_more_files_gets_the_plain_command(site):
    for tree in ("one", "two"):
        site.code(tree, "op0.cpp", "-fstack-usage")
        assert (site.folder / tree / "out.su").exists()


def test_only_the_projects_own_lines_are_counted(site):
    site.code("one", "op0.cpp", "--coverage", "-fno-early-inlining")
    notes = subprocess.check_output(["gcov", "-nfm", "out.gcno"], cwd=site.folder / "one")
    counted = {line.split(b"'")[1] for line in notes.splitlines() if line.startswith(b"Function")}
    assert counted == {b"where()", b"op(float)"}


def test_pragmas_that_hide_warnings_do_not_prevent_a_precompiled_header(site):
    quiet = '#pragma GCC diagnostic push\n#pragma GCC diagnostic ignored "-Wall"\n'
    site.write("one/include/heavy.h", f"{quiet}{HEAVY}#pragma GCC diagnostic pop\n")
    site.code("one", "op0.cpp")
    made = site.code("one", "op1.cpp")
    assert site.steps == ["preprocess", "precompile", "compile"]
    assert made == site.code("one", "op1.cpp", plain=True)

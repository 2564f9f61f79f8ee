"""Code that needs a newer Python, C++ standard or package than the release branch declares."""

import pytest


def too_new(trees, base, change, source=None):
    found = trees.check(base, change, source or {})
    return [finding for finding in found if finding.kind == "too-new"]


def python(version):
    return {"pyproject.toml": f'[project]\nrequires-python = ">={version}"\n', "lib/a.py": ""}


@pytest.mark.parametrize(
    ("code", "older", "since"),
    [
        ("match 1:\n    case 1: pass", "3.9", "3.10"),
        ("import sys\nif sys.version_info > (3, 8):\n    (a := 1)", "3.7", "3.8"),
        ("def f(a, /): pass", "3.7", "3.8"),
        ("f'{len=}'", "3.7", "3.8"),
        ("with (open('a') as a,\n      open('b') as b): pass", "3.8", "3.9"),
        ("def f(a: int | None): pass", "3.9", "3.10"),
        ("class A:\n    a: list[int]", "3.8", "3.9"),
        ("from __future__ import annotations\nA = int | str", "3.9", "3.10"),
        ("from collections.abc import Sequence as S\ndef f() -> S[int]: pass", "3.8", "3.9"),
        ("def f(a): return a | {1: 2}", "3.8", "3.9"),
        ("def f(a): return a.removeprefix('x')", "3.8", "3.9"),
        ("zip([], [], strict=True)", "3.9", "3.10"),
        ("import tomllib", "3.10", "3.11"),
        ("from typing import Self", "3.10", "3.11"),
        ("import functools as f\nf.cache(len)", "3.8", "3.9"),
        ("from dataclasses import dataclass\n@dataclass(slots=True)\nclass A: pass", "3.9", "3.10"),
    ],
)
def test_python_feature_needs_its_version(trees, code, older, since):
    [finding] = too_new(trees, python(older), {"lib/a.py": code})
    assert f"needs Python {since}," in finding.message
    assert finding.severity == "warning"
    assert not too_new(trees, python(since), {"lib/a.py": code})


@pytest.mark.parametrize(
    "code",
    [
        "from __future__ import annotations\ndef f(a: list[int] | None): pass",
        "def f(a: 'int | None'):\n    b: list[int] = []",
        "def f(list, a): return list[0] | a",
        "def f(a): return f'{a == 1} a={a}'",
        "with (open('a')) as a, open('b') as b: pass",
        "try:\n    import tomllib\nexcept ImportError:\n    tomllib = None",
        "import sys\nif sys.version_info >= (3, 11):\n    from typing import Self",
        "import sys\ndef f(a):\n    if sys.version_info < (3, 9): return a\n    a.removeprefix('')",
        "def f(a): return hasattr(a, 'bit_count') and a.bit_count()",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from typing import Self",
        "class A:\n    def add_note(self): pass\nA().add_note()",
    ],
)
def test_python_that_runs_on_the_oldest_version(trees, code):
    assert not too_new(trees, python("3.7"), {"lib/a.py": code})


def test_only_added_code_of_the_project_counts(trees):
    base = python("3.8") | {"lib/a.py": "def f(a: int | None): pass\n"}
    assert not too_new(trees, base, {"lib/a.py": "def f(a: int | None, b): pass\n"})
    assert not too_new(trees, base, {"examples/a.py": "import tomllib", "a.pyi": "a: list[int]"})


def test_removing_the_future_import_evaluates_old_annotations(trees):
    code = "def f(a: int | None): pass\n"
    base = python("3.8") | {"lib/a.py": f"from __future__ import annotations\n{code}"}
    assert too_new(trees, base, {"lib/a.py": code})


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("setup.py", "dict(python_requires='>=3.8, <4')"),
        ("setup.py", "OLDEST = '3.8'\ndict(python_requires=f'>={OLDEST}')"),
        ("setup.py", "['Programming Language :: Python :: 3.8']"),
        ("setup.cfg", b"\xef\xbb\xbf[options]\r\n# \xff\r\npython_requires = >=3.8"),
        ("pyproject.toml", '[tool.poetry.dependencies]\npython = "^3.8"'),
    ],
)
def test_where_python_is_declared(trees, path, text):
    [finding] = too_new(trees, {path: text}, {"lib/a.py": "import zoneinfo"})
    assert f"{path} allows 3.8" in finding.message


def cmake(standard):
    return {"CMakeLists.txt": f"set(CMAKE_CXX_STANDARD {standard})\n"}


@pytest.mark.parametrize(
    ("code", "older", "since"),
    [
        ("void f() { if constexpr (true) {} }", 14, 17),
        ("void f(P p) { auto [a, b] = p; }", 14, 17),
        ("std::optional<int> a;", 14, 17),
        ("bool a = std::is_same_v<int, int>;", 14, 17),
        ("#include <span>", 17, 20),
        ("template <class T> concept A = true;", 17, 20),
    ],
)
def test_cpp_feature_needs_its_standard(trees, code, older, since):
    [finding] = too_new(trees, cmake(older), {"csrc/a.cu": code})
    assert f"needs C++{since}," in finding.message
    assert not too_new(trees, cmake(since), {"csrc/a.cu": code})


@pytest.mark.parametrize(
    "code",
    [
        '// std::optional\nauto a = "if constexpr";',
        "#if __cplusplus >= 201703L\nstd::optional<int> a;\n#endif",
        "cuda::std::optional<int> a; c10::optional<int> b;",
        "void f(int a, ...);",
    ],
)
def test_cpp_that_an_old_standard_accepts(trees, code):
    assert not too_new(trees, cmake(14), {"csrc/a.cpp": code})


def test_cpp_feature_that_the_branch_has_already(trees):
    base = cmake(14) | {"csrc/b.cpp": "std::optional<int> b;"}
    assert not too_new(trees, base, {"csrc/a.cpp": "std::optional<int> a;"})


def test_a_build_that_chooses_among_standards(trees):
    base = {"setup.py": "old, new = ['-std=c++14'], ['-std=c++17']"}
    change = {"csrc/a.cpp": "std::optional<int> a;"}
    assert not too_new(trees, base, change)
    assert too_new(trees, base, change, {"setup.py": "new = ['-std=c++17']"})


def test_meson_declares_a_standard(trees):
    base = {"meson.build": "project('a', default_options: ['cpp_std=c++17'])"}
    assert too_new(trees, base, {"a.cpp": "std::span<int> a;"})


@pytest.mark.parametrize(
    ("path", "form"),
    [
        ("requirements.txt", "-r other.txt\n%s  # why\n"),
        ("requirements/runtime.txt", "%s; os_name == 'posix'"),
        ("pyproject.toml", "[project]\ndependencies = ['%s']"),
        ("setup.cfg", "[options]\ninstall_requires =\n  %s"),
        ("setup.py", "def needs(): return ['%s']\ndict(install_requires=needs())"),
    ],
)
def test_where_packages_are_declared(trees, path, form):
    base, change = {path: form % "torch>=2.1"}, {"lib/a.py": "import yaml"}
    [finding] = too_new(trees, base, change, {path: form % "PyYAML"})
    assert (finding.subject, finding.line) == ("yaml", 1)
    assert not too_new(trees, base, change | {path: form % "PyYAML"})
    [finding] = too_new(trees, base, {path: form % "torch>=2.10"})
    assert "from 2.1 to 2.10" in finding.message
    assert not too_new(trees, base, {path: form % "torch>=2.0,<3"})


def test_package_that_only_the_source_imports(trees):
    change, other = {"lib/a.py": "import einops"}, {"lib/b.py": "import einops"}
    optional = "try:\n    import einops\nexcept ImportError:\n    pass"
    assert too_new(trees, {}, change, other)
    assert too_new(trees, {"lib/c.py": optional}, change, other)
    assert not too_new(trees, other, change)
    assert not too_new(trees, {}, {"lib/a.py": optional}, other)
    assert not too_new(trees, {"requirements.txt": "einops"}, change, other)


def test_package_that_only_tests_may_import(trees):
    base, source = {"requirements-test.txt": "scipy"}, {"requirements.txt": "scipy"}
    assert too_new(trees, base, {"lib/a.py": "import scipy"}, source)
    assert not too_new(trees, base, {"tests/test_a.py": "import scipy"}, source)


def test_new_name_of_a_package_whose_minimum_is_higher_on_the_source(trees):
    old = "from torch import nn\nimport torch\nnn.Linear\ntorch.cuda.amp.autocast\ntorch.load(1)"
    base, source = {"requirements.txt": "torch>=1.8", "lib/b.py": old}, "torch>=2.4"

    def found(code, source=source):
        change = {"lib/a.py": f"import torch\n{code}"}
        return too_new(trees, base, change, {"requirements.txt": source})

    assert "`torch.amp.autocast`" in found("torch.amp.autocast()")[0].message
    assert "weights_only" in found("torch.load(1, weights_only=True)")[0].message
    assert not found("torch.nn.Linear()")
    assert not found("if torch.__version__ >= '2.4':\n    torch.amp.autocast()")
    assert not found("torch.amp.autocast()", "torch>=1.8,<3")


@pytest.mark.parametrize(
    ("path", "form", "old", "new"),
    [
        ("pyproject.toml", "[project]\nrequires-python = '>=%s'", "3.9", "3.10"),
        ("setup.py", "flags = ['-std=c++%s']", "14", "17"),
        ("CMakeLists.txt", "find_package(CUDAToolkit %s REQUIRED)", "11.8", "12.1"),
        ("meson.build", "dependency('blas', version: '>=%s')", "1.0", "1.2"),
    ],
)
def test_raised_minimum(trees, path, form, old, new):
    assert too_new(trees, {path: form % old}, {path: form % new})
    assert not too_new(trees, {path: form % new}, {path: form % old})


@pytest.mark.parametrize("path", ["requirements/test.txt", "docs/requirements.txt"])
def test_tools_of_developers_may_be_raised(trees, path):
    assert not too_new(trees, {path: "pytest==7"}, {path: "pytest==8"})


@pytest.mark.parametrize("path", ["pyproject.toml", "setup.cfg", "setup.py", "requirements.txt"])
def test_broken_declarations_say_nothing(trees, path):
    assert not too_new(trees, {path: b"\xff[(\0"}, {"lib/a.py": "import yaml"}, {path: "a = ["})


def test_the_python_of_a_tool_is_no_declaration(trees):
    base = {"pyproject.toml": '[tool.hatch.envs.docs]\npython = "3.8"'}
    assert not too_new(trees, base, {"lib/a.py": "import zoneinfo"})

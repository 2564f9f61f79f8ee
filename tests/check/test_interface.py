"""Changes that break the release branch's public interface, and those that only look so."""

import pytest

EXPORT = "from .core import f\n"
FUNCTION = "def f({}):\n    pass\n"


def broken(trees, base, change, source=None):
    return [f for f in trees.check(base, change, source or {}) if f.kind == "interface-broken"]


def names(trees, base, change):
    return [finding.subject for finding in broken(trees, base, change)]


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ("a, b", "b, a", "`a` is at another position"),
        ("a, b=1", "a, c=0, b=1", "`b` is at another position"),
        ("a, b=1", "a", "`b` is removed"),
        ("a", "a, b", "`b` is new and required"),
        ("a=1", "a", "`a` is now required"),
        ("a, b", "a, *, b", "`b` is now keyword-only"),
        ("a", "x", "`a` is now `x`"),
        ("a, *rest", "a", "no more positional"),
        ("a", "a, b=1, *, c=2", None),
        ("a, /", "x, /", None),
        ("a, *, b=1", "a, **options", None),
        ("a, b", "*args, **options", None),
        ("a=1", "a: int = 2", None),
    ],
)
def test_parameters(trees, old, new, text):
    base = {"lib/__init__.py": EXPORT, "lib/core.py": FUNCTION.format(old)}
    findings = broken(trees, base, {"lib/core.py": FUNCTION.format(new)})
    assert [text in each.message for each in findings] == ([True] if text else [])


@pytest.mark.parametrize(
    ("files", "is_public"),
    [
        ({}, False),
        ({"lib/__init__.py": "from .core import *\n"}, True),
        ({"lib/__init__.py": EXPORT + "__all__ = ['x']\nx = 1\n"}, False),
        ({"lib/__init__.py": EXPORT + "f(1)\n"}, False),
        ({"docs/api.rst": ".. autofunction:: lib.core.f\n"}, True),
        ({"lib/_hidden/__init__.py": "from ..core import f\n"}, False),
        ({"tests/__init__.py": "from lib.core import f\n"}, False),
    ],
)
def test_what_is_public(trees, files, is_public):
    base = {"lib/__init__.py": "", "lib/core.py": FUNCTION.format("a")} | files
    assert names(trees, base, {"lib/core.py": FUNCTION.format("a, b")}) == ["f"] * is_public


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"lib/__init__.py": "", "lib/core.py": ""}, ["f"]),
        ({"lib/__init__.py": ""}, ["f"]),
        ({"lib/__init__.py": EXPORT + "__all__ = ['x']\nx = 1\n"}, ["f"]),
        ({"lib/core.py": "from .new import f\n", "lib/new.py": FUNCTION.format("a")}, []),
        ({"lib/core.py": "from .new import f\n", "lib/new.py": FUNCTION.format("")}, ["f"]),
        ({"lib/core.py": "def f(:\n"}, []),
    ],
)
def test_removed_or_moved(trees, change, expected):
    base = {"lib/__init__.py": EXPORT + "__all__ = ['f']\n", "lib/core.py": FUNCTION.format("a")}
    assert names(trees, base, change) == expected


@pytest.mark.parametrize(
    ("base", "method", "expected"),
    [("", "run", ["A.run"]), ("", "_run", []), ("(dict)", "get", [])],
)
def test_removed_method(trees, base, method, expected):
    empty = f"class A{base}:\n    x = 1\n"
    old = {"lib/__init__.py": f"{empty}    def {method}(self):\n        pass\n"}
    assert names(trees, old, {"lib/__init__.py": empty}) == expected


@pytest.mark.parametrize(
    ("call", "is_on_source", "is_hit"),
    [("f(1, 2)", False, True), ("f(1, b=2)", False, False), ("f(1, 2)", True, False)],
)
def test_release_only_caller_of_internal_function(trees, call, is_on_source, is_hit):
    base = {"lib/__init__.py": "", "lib/_core.py": FUNCTION.format("a, b=0")}
    base["lib/old.py"] = f"from ._core import f\n{call}\n"
    change = {"lib/_core.py": FUNCTION.format("a, c=0, b=0")}
    findings = broken(trees, base, change, {} if is_on_source else {"lib/old.py": None})
    assert ["lib/old.py:2" in each.message for each in findings] == [True] * is_hit


def test_release_only_importer(trees):
    base = {"lib/__init__.py": EXPORT, "lib/core.py": FUNCTION.format("")}
    base["tool.py"] = "from lib import f\n"
    (finding,) = broken(trees, base, {"lib/__init__.py": ""}, {"tool.py": None})
    assert "tool.py:1" in finding.message


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("a.cpp", 'TORCH_LIBRARY(my, m) {{\n  m.def(\n    "norm("\n    "{}");\n}}\n'),
        ("a.py", 'import torch\ntorch.library.define("my::norm", "({}")\n'),
    ],
)
@pytest.mark.parametrize(
    ("new", "is_broken"),
    [
        ("Tensor x, int[] dims, float eps) -> Tensor", True),
        ("Tensor x, int dims) -> Tensor", True),
        ("Tensor x, int[] dims) -> (Tensor, Tensor)", True),
        ("Tensor x, int[] dims, *, int[2] pad=[0, 0]) -> Tensor", False),
        ("Tensor(a!) x, SymInt[]? dims=None) -> (Tensor(a!) out)", False),
    ],
)
def test_op_schema(trees, path, template, new, is_broken):
    base = {path: template.format("Tensor x, int[] dims) -> Tensor")}
    base["old.py"] = "import torch\ntorch.ops.my.norm(1, [2])\n"
    findings = broken(trees, base, {path: template.format(new)}, {"old.py": None})
    assert ["old.py:2" in each.message for each in findings] == [True] * is_broken


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ('m.def("nms", &nms, py::arg("a"), py::arg("b"));', ["nms"]),
        ('m.def("nms", &nms, py::arg("a"), py::arg("b") = 1);', []),
        ("", ["nms"]),
    ],
)
def test_pybind(trees, new, expected):
    module = "PYBIND11_MODULE(ext, m) {{\n  {}\n}}\n"
    base = {"a.cpp": module.format('m.def("nms", &nms, py::arg("a"));')}
    assert names(trees, base, {"a.cpp": module.format(new)}) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("int f(int a);", "int f(long a);", ["f"]),
        ("int f(int a);", "int f(int a, int b);", ["f"]),
        ("int f(int a);", "", ["f"]),
        ("int f(int a);", "LIB_API int f(const int x, int b = 0);", []),
        ("inline int f() { return 1; }", "inline int f() { return 2; }", []),
        ("namespace detail { int f(); }", "", []),
        ("struct S { int a; };", "struct S { long a; };", ["S"]),
        ("struct S { int a; };", "struct S { int a = 1; int b; };", []),
        ("class S { int a; void g(); public: int b; };", "class S { public: int b; };", []),
        ("enum E { A, B };", "enum E { A, C, B };", ["E"]),
        ("typedef int index;", "typedef long index;", ["index"]),
    ],
)
def test_installed_header(trees, old, new, expected):
    assert names(trees, {"include/a.h": f"{old}\n"}, {"include/a.h": f"{new}\n"}) == expected


@pytest.mark.parametrize(
    ("rule", "is_installed"),
    [
        ("", False),
        ("install(FILES csrc/include/b.h DESTINATION include)", False),
        ("install(FILES csrc/include/a.h DESTINATION include)", True),
        ("install(DIRECTORY ${PROJECT_SOURCE_DIR}/csrc/include/ DESTINATION include)", True),
    ],
)
def test_which_headers_are_installed(trees, rule, is_installed):
    base = {"csrc/include/a.h": "int f(int a);\n", "CMakeLists.txt": rule}
    base["old.cpp"] = "int x = f(1);\n"
    findings = broken(trees, base, {"csrc/include/a.h": "int f();\n"}, {"old.cpp": None})
    assert ["old.cpp:1" in each.message for each in findings] == [True] * is_installed

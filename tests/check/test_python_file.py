import sys

import pytest

from backport.check import check_file
from backport.limits import LARGEST_PARSED

F = "def f(): ...\n"
PROPERTY = "class A:\n  @property\n  def x(s): ...\n  @x.setter\n  def x(s, v): ...\n"
REGISTERED = "@OPS.register_module({})\nclass {}: ...\n"
CASES = [
    ("def f(:\n", "error syntax", 1),
    ("if 1:\nx = 1\n", "error syntax", 2),
    ("dict(a=1,\n     a=2)\n", "error syntax", 2),
    ("return 1\n", "error syntax", 1),
    ("x = f'{1}' +\n", "error syntax", 1),
    ("def f():\n    return torch.ones(1)\n", "error undefined-name", 2),
    ("__all__ = ['f',\n 'g']\n" + F, "error undefined-name", 2),
    (
        "import typing\nif typing.TYPE_CHECKING:\n  import torch\ntorch.ones(1)\n",
        "error undefined-name",
        4,
    ),
    ("def f(x: Tensor): ...\n", "error undefined-name", 1),
    ("def f(x: 'Tensor'): ...\n", "warning undefined-name", 1),
    ("globals().update(x=1)\nprint(x)\n", "warning undefined-name", 2),
    (F + F, "error duplicate", 2),
    ("class A:\n  def f(s): ...\n  def f(s): return 1\n", "error duplicate", 3),
    (PROPERTY + "  @x.setter\n  def x(s, v): ...\n", "error duplicate", 7),
    ("import enum\nclass E(enum.Enum):\n  A = 1\n  A = 2\n", "error duplicate", 4),
    ("OPS = {'a': 1,\n 'a': 2}\n", "error duplicate", 2),
    ("from x import a\nfrom x import a\n", "warning duplicate", 2),
    ("from x import a, a\n", "warning duplicate", 1),
    (
        "from x import OPS\n" + REGISTERED.format("'a'", "A") + REGISTERED.format("name='a'", "B"),
        "error duplicate",
        4,
    ),
    ("from x import lib\nlib.define('op(int a)')\nlib.define('op()')\n", "error duplicate", 3),
]
FINE = [
    PROPERTY,
    "from typing import overload\n@overload\ndef f(x: int): ...\n@overload\ndef f(x: str): ...\n"
    + F,
    "import os\nif os.name:\n  def f(): ...\nelse:\n  def f(): ...\n",
    F + "old = f\n" + F,
    "from x import g\n@g.register(int)\ndef _(): ...\n@g.register(str)\ndef _(): ...\n",
    "from x import OPS\n" + REGISTERED.format("", "A") + REGISTERED.format("'A', force=True", "B"),
    "from x import lib\nlib.impl('op', min, 'CPU')\nlib.impl('op', max, 'CUDA')\n",
    "try:\n  unicode\nexcept NameError:\n  pass\n",
    "print(injected)  # noqa: F821\n",
    "import os\ndef f():\n  return os.name\nf()\ndel os\n",
    "from __future__ import annotations\nimport typing\nif typing.TYPE_CHECKING:\n  import torch\n"
    "def f(x: torch.Tensor): ...\n",
    "# coding: latin-1\nx = '\\d'\n",
]
SAVED = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n").removesuffix("\r\n"),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(("text", "expected", "line"), CASES)
def test_a_fault_is_found_however_the_file_was_saved(trees, saved, text, expected, line):
    assert trees.summary({}, {"op.py": SAVED[saved](text)}) == [f"{expected} op.py:{line}"]


@pytest.mark.parametrize("text", FINE)
def test_sound_code_passes(trees, text):
    assert trees.summary({}, {"op.py": text}) == []


@pytest.mark.parametrize("text", [text for text, kind, _ in CASES if "syntax" not in kind])
def test_a_fault_that_only_moved_is_not_reported(trees, text):
    assert trees.summary({"op.py": text}, {"op.py": "import sys\n\n" + text}) == []


def test_a_third_copy_is_reported(trees):
    assert trees.summary({"op.py": F * 2}, {"op.py": F * 3}) == ["error duplicate op.py:3"]


@pytest.mark.parametrize(
    ("version", "text"),
    [
        ((3, 12), "type Pair = tuple[int, int]\n"),
        ((3, 12), "def first[T](items: list[T]): ...\n"),
        ((3, 12), 'x = f"{", ".join([])}"\n'),
        ((3, 14), "x = t'{1}'\n"),
    ],
)
def test_newer_syntax_is_no_error(trees, version, text):
    expected = ["warning unchecked op.py:1"] if sys.version_info < version else []
    assert trees.summary({}, {"op.py": text}) == expected


def test_a_file_that_never_parsed_is_unchecked(trees):
    found = trees.summary({"op.py": "print 1\n"}, {"op.py": "print 2\n"})
    assert found == ["warning unchecked op.py:1"]


def test_a_syntax_error_does_not_blame_the_importers(trees):
    base = {"op.py": F, "use.py": "from op import f\n"}
    assert trees.summary(base, {"op.py": "def f(:\n"}) == ["error syntax op.py:1"]


@pytest.mark.parametrize(
    "text", ["x = (\n" + "#" * LARGEST_PARSED, "x = " + "1+" * 50_000 + "1"], ids=len
)
def test_a_file_past_the_limits_is_a_warning(trees, text):
    assert trees.summary({}, {"op.py": text}) == ["warning unchecked op.py:None"]


@pytest.mark.parametrize(("condition", "severity"), [("", "error"), ("if OPS: ", "warning")])
def test_a_registration_that_another_file_makes(trees, condition, severity):
    op = "from .registry import OPS\n" + REGISTERED.format("", "Nms")
    init = "from .registry import OPS\nfrom . import a\n"
    base = {"pkg/__init__.py": init, "pkg/registry.py": "OPS = 1\n", "pkg/a.py": op}
    change = {"pkg/b.py": op, "pkg/__init__.py": f"{init}{condition}from . import b\n"}
    assert trees.summary(base, change) == [f"{severity} duplicate pkg/b.py:2"]


def test_check_file_tells_a_good_candidate_from_a_bad_one(trees):
    before = trees.make({"pkg/__init__.py": "", "pkg/util.py": F, "pkg/op.py": "old_fault\n"})
    assert check_file("pkg/op.py", b"from .util import f\nold_fault\n", before) == []
    [found] = check_file("pkg/op.py", b"from .util import g\nold_fault\n", before)
    assert found.message == "`from .util import g` does not resolve: pkg/util.py has no `g`."


def test_a_name_that_the_source_imports_is_not_made_at_run_time(trees):
    text = "globals().update(x=1)\nprint(torch)\n"
    found = trees.summary({}, {"op.py": text}, source={"op.py": "import torch\n" + text})
    assert found == ["error undefined-name op.py:2"]


def test_a_stub_with_type_parameters_is_checked_on_any_python(trees):
    stub = "type Pair[T] = tuple[T, T]\n\ndef f[T: list[int]](x: T) -> Pair[T]: ...\n"
    assert trees.summary({}, {"a.pyi": stub}) == []
    assert trees.summary({}, {"a.pyi": stub + "def g(:\n"})

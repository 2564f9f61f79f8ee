"""Differences in Python code."""

import pytest

HELPERS = """\
import math
from dataclasses import dataclass

from torch.nn import functional as F

EPS = 1e-5
TABLE = {"a": 1}
TABLE["b"] = 20

if math.pi > 3:
    WIDTH = 32
else:
    WIDTH = 64


def traced(function):
    return lambda *args: function(*args)


def inner(x, scale=2):
    \"\"\"Scale it.\"\"\"
    return F.relu(x) * scale + EPS


@traced
def outer(x: int):
    return inner(x) + TABLE["a"] + WIDTH


def unused(x):
    return x - 7


@dataclass
class Box:
    side: int = 4

    def area(self):
        return self.side**2

    def volume(self):
        return self.side**3

    def __add__(self, other):
        return other.side + 11


class Base:
    def __init__(self):
        self.gain = 13

    def hook(self):
        return 17
"""
OP = """\
import triton

import lib
from lib.helpers import Base, Box


@triton.jit
def load(pointer):
    return pointer + 19


@triton.jit
def kernel(pointer):
    return load(pointer)


class Op(Base):
    def run(self, x, unused):
        from .late import late

        kernel[(1,)](x)
        return lib.renamed(x) + Box().area() + self.hook() * self.gain + late() + unused + "PICK"
"""
FILES = {
    "lib/__init__.py": "from .helpers import outer as renamed\n",
    "lib/helpers.py": HELPERS,
    "lib/late.py": "def late():\n    return 23\n",
    "lib/op.py": OP,
}


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("* scale", "/ scale", "inner"),
        ("scale=2", "scale=3", "inner"),
        ("1e-5", "1e-6", "EPS"),
        ("= 20", "= 21", "TABLE"),
        ("pi > 3", "pi > 4", "WIDTH"),
        ("function(*args)", "-function(*args)", "traced"),
        ("@traced\n", "", "outer"),
        ("torch.nn import functional", "other import functional", "F"),
        ("int = 4", "int = 5", "Box"),
        ("**2", "**2 + 1", "Box.area"),
        ("+ 11", "+ 12", "Box.__add__"),
        ("= 13", "= 14", "Base.gain"),
        ("return 17", "return 18", "Base.hook"),
        ("+ 19", "+ 20", "load"),
        ("return 23", "return 24", "late"),
        ("(1,)", "(2,)", "Op.run"),
    ],
)
def test_what_the_change_uses_is_named_with_its_commit(compared, old, new, name):
    [found] = compared(FILES, (old, new)).differences
    assert (found.name, found.commits, found.unpicked) == (name, [compared.cause], [compared.cause])


@pytest.mark.parametrize(
    "edit",
    [
        ("x - 7", "x - 8"),
        ("**3", "**4"),
        ("Scale it.", "Scale the input."),
        ("    return 23", "    # A prime.\n    return (\n        23\n    )"),
        ('{"a": 1}', "{'a': 1,}"),
        ("def inner(x, ", "@typing.no_type_check\ndef inner(x: float, "),
        ("from torch.nn import functional as F", "import torch.nn.functional as F"),
        {"lib/helpers.py": HELPERS.replace("EPS = 1e-5\n", "") + "\nEPS = 1e-5\n"},
        {
            "lib/late.py": "from lib.moved import late\n",
            "lib/moved.py": FILES["lib/late.py"],
        },
        {"lib/op.py": None, "lib/operator.py": OP},
    ],
    ids=str,
)
def test_what_is_no_difference(compared, edit):
    assert compared(FILES, edit).differences == []


def test_a_difference_has_its_chain_and_a_diff_without_comments(compared):
    [found] = compared(
        FILES, ("    return F.relu(x)", "    # Why not.\n    return F.gelu(x)")
    ).differences
    assert (found.path, found.used_by) == ("lib/helpers.py", ["Op.run", "outer"])
    assert found.diff.split("\n") == [
        " def inner(x, scale=2):",
        "-    return F.relu(x) * scale + EPS",
        "+    return F.gelu(x) * scale + EPS",
    ]


def test_a_commit_of_the_release_branch_is_named_but_is_no_prerequisite(compared):
    [found] = compared(FILES, ("1e-5", "1e-6"), on="2.x").differences
    assert (found.commits, found.unpicked) == ([compared.cause], [])


@pytest.mark.parametrize(
    ("call", "binding"),
    [
        ("_C.scale", 'PYBIND11_MODULE(_C, m) {\n  m.def("scale", &scale_impl);\n}\n'),
        ("torch.ops.lib.scale", 'TORCH_LIBRARY(lib, m) {\n  m.def("scale", scale_impl);\n}\n'),
        ("_C.scale", 'static PyMethodDef methods[] = {{"scale", scale_impl, METH_O}, {0}};\n'),
    ],
)
def test_a_call_into_compiled_code_is_followed(compared, call, binding):
    files = {
        "lib/__init__.py": f"import torch\nfrom lib import _C\n\ndef f(): {call}('PICK')\n",
        "csrc/bind.cpp": f"int scale_impl(int);\n{binding}",
        "csrc/scale.cpp": "int scale_impl(int x) { return 2 * x; }\n",
    }
    [found] = compared(files, ("2 * x", "3 * x")).differences
    assert (found.name, found.used_by) == ("scale_impl", ["f", '"scale"'])


def test_an_op_that_is_registered_in_python_is_followed(compared):
    files = {
        "lib/a.py": "import torch\n\ndef f():\n    return torch.ops.lib.pad('PICK')\n",
        "lib/b.py": "import torch\n\n@torch.library.custom_op('lib::pad')\ndef g(x): return 2\n",
    }
    assert [each.name for each in compared(files, ("return 2", "return 3")).differences] == ["g"]


def test_a_helper_that_does_not_parse_is_never_taken_for_equal(compared):
    broken = FILES | {"lib/late.py": "def late():\n    return 23 +\n"}
    found = compared(broken, ("return 23", "return 24"))
    assert [each.path for each in found.differences] == ["lib/late.py"]

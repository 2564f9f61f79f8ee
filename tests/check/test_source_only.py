"""Members, arguments and files that the pick uses, and that only the source branch has."""

import pytest

NODE = "class Node{base}:\n    def __init__(self):\n        self.a = 1\n{more}"
BACKUP = "    def backup(self):\n        return 1\n"


def found(trees, base, change, source):
    findings = trees.check(base, change, source)
    return [f"{f.severity} {f.subject}" for f in findings if f.kind == "undefined-name"]


def use(trees, code, ours, theirs, others=None):
    base = {"lib/__init__.py": "", "lib/node.py": ours, **(others or {})}
    change = {"tests/test_node.py": f"from lib.node import *\n{code}\n"}
    return found(trees, base, change, {"lib/node.py": theirs})


def node(more="", base=""):
    return NODE.format(base=base, more=more)


@pytest.mark.parametrize(
    "code",
    [
        "Node().backup()",
        "def f():\n    n = Node()\n    return n.backup()",
        "def f(n: Node | None):\n    return n.backup",
        "class Sub(Node):\n    def f(self):\n        return self.backup()",
        "class Sub(Node):\n    def backup(self):\n        return super().backup()",
        "class T:\n    def setUp(self):\n        self.n = Node()\n"
        "    def test(self):\n        self.n.backup()",
        "_N = None\ndef init():\n    global _N\n    _N = Node()\n"
        "def get():\n    return _N\nget().backup()",
        "import pytest\n@pytest.fixture\ndef n():\n    return Node()\ndef test(n):\n    n.backup()",
    ],
)
def test_method(trees, code):
    assert use(trees, code, node(), node(BACKUP)) == ["error backup"]


@pytest.mark.parametrize(
    "more",
    [
        "        self.backup = 2\n",
        "    backup: int = 2\n",
        "        self.register_buffer('backup', None)\n",
    ],
)
def test_attribute(trees, more):
    assert use(trees, "Node().backup", node(), node(more)) == ["error backup"]
    assert use(trees, "Node().backup", node(more), node(BACKUP)) == []


@pytest.mark.parametrize(
    "code",
    [
        "def f(n):\n    return n.backup()",
        "def f(other):\n    n = Node()\n    n = other\n    return n.backup()",
        "n = Node()\nif hasattr(n, 'backup'):\n    n.backup()",
        "try:\n    Node().backup()\nexcept AttributeError:\n    pass",
        "Node().in_neither()",
        "def f():\n    a = b\n    b = a\n    return a.backup()",
    ],
)
def test_unknown_or_guarded_use(trees, code):
    assert "error backup" not in use(trees, code, node(), node(BACKUP))


@pytest.mark.parametrize(
    ("base", "more", "other", "severity"),
    [
        ("(torch.nn.Module)", "", "", "error"),
        ("(torch.Tensor)", "", "", "warning"),
        ("", "    def __getattr__(self, name):\n        return 1\n", "", "warning"),
        ("", "", "from lib.node import Node\nNode.backup = print\n", "warning"),
        ("", "", "from lib.node import Node\nclass Sub(Node):\n" + BACKUP, "warning"),
        ("", "", "class Unrelated:\n" + BACKUP, "error"),
    ],
)
def test_member_that_may_come_from_elsewhere(trees, base, more, other, severity):
    ours, theirs = ("import torch\n" + node(text, base) for text in (more, more + BACKUP))
    assert use(trees, "Node().backup()", ours, theirs, {"lib/o.py": other}) == [
        f"{severity} backup"
    ]


FUNCTION = "def f({}):\n    pass\n"
INIT = "class f:\n    def __init__(self, {}):\n        pass\n"
KERNEL = "import triton\n@triton.jit\n" + FUNCTION
AUTOGRAD = (
    "import torch\nclass F(torch.autograd.Function):\n    @staticmethod\n"
    "    def forward(ctx, {}):\n        pass\nf = F.apply\n"
)
DATA = "from dataclasses import dataclass\n@dataclass\nclass f:\n    {}\n"


@pytest.mark.parametrize(
    ("template", "ours", "theirs", "call", "expected"),
    [
        (FUNCTION, "a", "a, wait=0", "f(1, wait=2)", ["error wait"]),
        (FUNCTION, "a", "a, wait=0", "f(1, 2)", ["error wait"]),
        (FUNCTION, "a, wait", "a, wait=0", "f(1)", ["error wait"]),
        (FUNCTION, "a, wait", "a", "f(1)", ["error f"]),
        (FUNCTION, "a, wait", "a", "f(*[1, 2])", []),
        (FUNCTION, "a, **more", "a, wait=0", "f(1, wait=2)", []),
        (FUNCTION, "a", "a, wait=0", "f(1)", []),
        (INIT, "a", "a, wait=0", "f(1, wait=2)", ["error wait"]),
        (KERNEL, "a", "a, N", "f[(1,)](1, N=2, num_warps=4)", ["error N"]),
        (KERNEL, "a, N", "a, N, M=0", "f[(1,)](1, N=2, num_warps=4)", []),
        (AUTOGRAD, "a", "a, wait", "f(1, 2)", ["error wait"]),
        (AUTOGRAD, "a", "a, wait=0", "f(1)", []),
        (DATA, "a: int", "a: int; wait: int = 0", "f(1, wait=2)", ["error wait"]),
    ],
)
def test_arguments(trees, template, ours, theirs, call, expected):
    assert use(trees, call, template.format(ours), template.format(theirs)) == expected


def test_keyword_that_another_decorator_may_take(trees):
    ours = "from compat import renames\n@renames\n" + FUNCTION.format("a")
    assert use(trees, "f(1, wait=2)", ours, FUNCTION.format("a, wait")) == ["warning wait"]


def test_fault_that_the_branch_had(trees):
    code = node("    def start(self):\n        return self.backup() + {}\n")
    source = {"n.py": code.format(2) + BACKUP}
    assert found(trees, {"n.py": code.format(1)}, {"n.py": code.format(2)}, source) == []


@pytest.mark.parametrize(("arguments", "expected"), [("1, 2", ["error eps"]), ("1", [])])
def test_op_arguments(trees, arguments, expected):
    library = 'TORCH_LIBRARY(my, m) {{\n  m.def("norm(Tensor x{}) -> Tensor");\n}}\n'
    change = {"a.py": f"import torch\ntorch.ops.my.norm({arguments})\n"}
    source = {"a.cpp": library.format(", float eps=0.1")}
    assert found(trees, {"a.cpp": library.format("")}, change, source) == expected


@pytest.mark.parametrize(
    ("path", "code", "severity"),
    [
        ("tests/test_a.py", "open('tests/data/boxes.npy')", "error"),
        ("tests/test_a.py", "p = Path(__file__).parent / 'data' / 'boxes.npy'\nopen(p)", "error"),
        ("tests/test_a.py", "open('tests/data/boxes.npy', 'wb')", "warning"),
        ("tests/test_a.py", "p = Path('data/boxes.npy')\nif p.exists():\n    open(p)", "warning"),
        ("tests/test_a.py", "print('see tests/data/boxes.npy')", None),
        ("tests/test_a.py", "open('boxes.npy')", None),
        ("tests/test_a.py", "open('tests/data/old.npy')", None),
        ("CMakeLists.txt", "add_library(a ${ROOT}/csrc/new.cpp)", "error"),
        ("CMakeLists.txt", "# csrc/new.cpp", None),
        ("run.sh", "cat tests/data/boxes.npy", "warning"),
    ],
)
def test_file(trees, path, code, severity):
    head = "from pathlib import Path\n" if path.endswith(".py") else ""
    source = {"tests/data/boxes.npy": "1", "csrc/new.cpp": ""}
    findings = found(trees, {"tests/data/old.npy": "1"}, {path: f"{head}{code}\n"}, source)
    assert [each.split()[0] for each in findings] == ([severity] if severity else [])


BOX = "struct Box {{\n  int w;\n{}}};\n"


@pytest.mark.parametrize(
    ("ours", "theirs", "code", "expected"),
    [
        (BOX.format(""), BOX.format("  int depth;\n"), "b.depth", ["error depth"]),
        (BOX.format(""), BOX.format("  int area() const;\n"), "b.area()", ["error area"]),
        (BOX.format(""), BOX.format("  int size() const;\n"), "other.size()", []),
        (BOX.format("  int depth;\n"), BOX.format("  long depth;\n"), "b.depth", []),
        ("struct Box : Base {};\n", BOX.format("  int depth;\n"), "b.depth", ["warning depth"]),
        ("int g(int a);\n", "int g(int a,\n  int pad);\n", "g(h<1, 2>(3, 4), 2)", ["error pad"]),
        ("int g(int a, int pad);\n", "int g(int a, int pad = 0);\n", "g(1)", ["error g"]),
        ("int g(int a);\n", "int g(int a, int pad = 0);\n", "g(h<1, 2>(3, 4))", []),
        ("int g(int a);\n", "int g(int a, int pad);\n", "other.g(1, 2)", []),
        ("int g(int a);\n", "int g(int a);\nint g(int a, int pad);\n", "g(1, 2)", ["warning pad"]),
    ],
)
def test_cpp(trees, ours, theirs, code, expected):
    unit = '#include "a.h"\nint f(const Box& b, Other other) {{\n  return {};\n}}\n'
    base = {"a.h": ours, "a.cpp": unit.format(0)}
    assert found(trees, base, {"a.cpp": unit.format(code)}, {"a.h": theirs}) == expected


@pytest.mark.parametrize(
    "odd",
    [b"\xef\xbb\xbfx = 1\r\n", b"# coding: latin-1\n# \xe9\n", b"a = b\nb = a\na.x()\n"],
)
def test_odd_file(trees, odd):
    long_sum = "    def total(self):\n        return " + " + ".join(["1"] * 400) + "\n"
    change = {"a.py": odd + b"from n import Node\nNode().backup()"}
    assert "error backup" in found(trees, {"n.py": node(long_sum)}, change, {"n.py": node(BACKUP)})

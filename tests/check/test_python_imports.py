import pytest

BASE = {
    "pkg/__init__.py": "from .core import *\nfrom .util import clamp\n",
    "pkg/core.py": "__all__ = ['run']\ndef run(): ...\ndef hidden(): ...\n",
    "pkg/util.py": "import os\ndef clamp(): ...\ndef spare(): ...\n",
}
BROKEN = [
    ("from pkg.util import gone\n", "import", 1),
    ("from .util import (\n    clamp,\n    gone,\n)\n", "import", 3),
    ("from . import gone\n", "import", 1),
    ("import pkg.gone.deeper\n", "import", 1),
    ("from pkg import hidden\n", "import", 1),
    ("def f():\n    from .gone import x\n", "import", 2),
    ("import os\nif os.name:\n    from .gone import x\n", "import", 3),
    ("try:\n    from .gone import x\nexcept KeyError:\n    pass\n", "import", 2),
    ("try:\n    from .gone import x\nexcept ImportError:\n    raise\n", "import", 2),
    ("import pkg\npkg.util.gone()\n", "undefined-name", 2),
    ("from . import util as u\n@u.gone\ndef f(): ...\n", "undefined-name", 2),
    ("from .core import *\nhidden()\n", "undefined-name", 2),
]
FINE = [
    "from pkg import run, clamp, util\nfrom pkg.util import os\n",
    "import torch.nn\nfrom numpy import anything\n",
    "from .core import *\nrun()\n",
    "from torch import *\nanything()\n",
    "import pkg\ndef f(pkg):\n    return pkg.gone\n",
    "import pkg\nx = pkg.gone if hasattr(pkg, 'gone') else pkg.__file__\n",
    "import pkg\npkg.added = pkg.run.anything\n",
    "import pytest\nwith pytest.raises(ImportError):\n    from pkg import gone\n",
]


@pytest.mark.parametrize("root", ["", "src/"])
@pytest.mark.parametrize(("text", "kind", "line"), BROKEN)
def test_what_does_not_resolve_is_an_error(trees, root, text, kind, line):
    base = {root + path: content for path, content in BASE.items()}
    path = f"{root}pkg/op.py"
    assert trees.summary(base, {path: text}) == [f"error {kind} {path}:{line}"]


@pytest.mark.parametrize("text", FINE)
def test_what_resolves_or_is_not_ours_passes(trees, text):
    assert trees.summary(BASE, {"pkg/op.py": text}) == []


@pytest.mark.parametrize(
    "text",
    [
        "try:\n    from .gone import x\nexcept ImportError:\n    x = None\n",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING: from .gone import x\n",
        "\nfrom . import _C\n",
        "import pytest\npytest.skip('later', allow_module_level=True); from . import gone\n",
    ],
)
def test_what_may_not_matter_is_a_warning(trees, text):
    assert trees.summary(BASE, {"pkg/op.py": text}) == ["warning import pkg/op.py:2"]


@pytest.mark.parametrize(
    "evidence",
    [
        {"setup.py": "print(dict(name='pkg.fast'))\n"},
        {"pkg/fast.pyx": ""},
        {"pkg/fast.pyi": ""},
        {"pkg/fast.py.in": ""},
        {".gitignore": "pkg/fast.py\n"},
        {"CMakeLists.txt": "pybind11_add_module(fast bind.cpp)\n"},
        {"csrc/bind.cpp": "PYBIND11_MODULE(fast, m) {}\n"},
    ],
)
def test_a_module_that_the_build_makes_passes(trees, evidence):
    change = {"pkg/op.py": "from . import fast\nfrom pkg.fast import anything\nfast.more\n"}
    assert trees.summary(BASE | evidence, change) == []


def test_a_build_file_that_names_another_file_is_no_excuse(trees):
    base = BASE | {"setup.py": "open('tools/fast.py')\n# pkg/fast.py\n"}
    assert trees.summary(base, {"pkg/op.py": "import pkg.fast\n"}) == ["error import pkg/op.py:1"]


def test_module_getattr_gives_the_names_that_it_mentions(trees):
    base = BASE | {"pkg/env.py": "KNOWN = {'DEBUG': 1}\ndef __getattr__(n): return KNOWN[n]\n"}
    change = {"pkg/op.py": "from . import env\nenv.DEBUG\nenv.OTHER\n"}
    assert trees.summary(base, change) == ["warning undefined-name pkg/op.py:3"]


def test_a_name_that_the_package_imports_only_for_typing_is_absent(trees):
    init = "import typing\nif typing.TYPE_CHECKING:\n    from .util import clamp\n"
    found = trees.summary(BASE | {"pkg/__init__.py": init}, {"use.py": "from pkg import clamp\n"})
    assert found == ["error import use.py:1"]


def test_the_source_tells_our_missing_module_from_an_installed_one(trees):
    change = {"tests/test_op.py": "import helpers\nimport scipy\n"}
    assert trees.summary(BASE, change) == []
    found = trees.summary(BASE, change, source={"tests/helpers.py": ""})
    assert found == ["error import tests/test_op.py:1"]


def test_a_test_folder_named_like_a_library_does_not_shadow_it(trees):
    base = BASE | {"tests/triton/__init__.py": "", "torch/notes.txt": ""}
    change = {"tests/test_op.py": "import triton.language\nfrom torch import nn\n"}
    assert trees.summary(base, change, source={}) == []


def test_an_old_fault_is_not_the_picks_even_in_a_renamed_file(trees):
    text = "from pkg import gone\n" + "".join(f"x{n} = {n}\n" for n in range(20))
    change = {"pkg/old.py": None, "pkg/new.py": "import os\n" + text}
    assert trees.summary(BASE | {"pkg/old.py": text}, change) == []


def test_a_move_that_breaks_a_relative_import_is_the_picks(trees):
    text = "from .util import clamp\n"
    change = {"pkg/op.py": None, "pkg/ops/op.py": text}
    assert trees.summary(BASE | {"pkg/op.py": text}, change) == ["error import pkg/ops/op.py:1"]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("from pkg.util import clamp, \\\n    spare\n", 2),
        ("from .util import (clamp,\r\n    spare)\r\n", 2),
        ("import pkg.util\npkg.util.spare()\n", 2),
        ("from . import util as u\nu.spare()\n", 2),
        ("from .util import *\nspare()\n", 2),
        ("from .everything import spare\n", 1),
    ],
)
def test_an_untouched_file_that_uses_a_removed_name_fails(trees, text, line):
    base = BASE | {"pkg/op.py": text, "pkg/everything.py": "from .util import *\n"}
    found = trees.summary(base, {"pkg/util.py": "def clamp(): ...\n"})
    assert found == [f"error removed-symbol pkg/op.py:{line}"]


@pytest.mark.parametrize(
    "text", ["import pkg.extra\n", "from .extra import x\n", "from . import extra\n"]
)
def test_an_untouched_file_that_imports_a_deleted_module_fails(trees, text):
    base = BASE | {"pkg/extra.py": "x = 1\n", "pkg/op.py": text}
    assert trees.summary(base, {"pkg/extra.py": None}) == ["error removed-symbol pkg/op.py:1"]


def test_a_name_that_moved_behind_a_re_export_is_not_removed(trees):
    change = {"pkg/util.py": "from .more import *\n", "pkg/more.py": BASE["pkg/util.py"]}
    assert trees.summary(BASE | {"use.py": "from pkg.util import spare\n"}, change) == []


def test_a_name_that_left_all_no_longer_reaches_the_package(trees):
    change = {"pkg/core.py": BASE["pkg/core.py"].replace("'run'", "'hidden'")}
    found = trees.summary(BASE | {"use.py": "from pkg import run\n"}, change)
    assert found == ["error removed-symbol use.py:1"]


@pytest.mark.parametrize(("bases", "severity"), [("", "error"), ("(dict)", "warning")])
def test_a_call_of_a_removed_method(trees, bases, severity):
    kept = f"class Op{bases}:\n    def run(self):\n        self.prepare()\n"
    found = trees.summary({"op.py": kept + "    def prepare(self): ...\n"}, {"op.py": kept})
    assert found == [f"{severity} removed-symbol op.py:3"]

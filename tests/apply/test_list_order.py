"""Merged lists stay sorted if they were, and otherwise follow the source."""

import pytest

from tests.apply.histories import text, three_way


@pytest.mark.parametrize(
    ("path", "merged", "ours", "theirs"),
    [
        ("f.py", ["import sys", "import zlib", "from abc import ABC", "from os import sep"], 2, 1),
        (
            "f.py",
            ["from a import x", "from b import x2", "from C import y", "from d import z"],
            2,
            1,
        ),
        ("f.py", ["import m1", "import m2", "import m10", "import n"], 2, 1),
        (
            "f.py",
            ["from ..z import a", "from ..zz import b", "from .a import c", "from .b import d"],
            2,
            1,
        ),
        ("f.py", ["from a import x", "from a.b import y", "from a_c import z"], 2, 1),
        ("f.cpp", ["#include <a>", "#include <b>", "#include <c>"], 2, 1),
        ("f.cpp", ["#include <a>", "#include <b>", "#include <c>"], 1, 0),
        # Not sorted: it stays below its neighbour in the source, after the target's own.
        ("f.cpp", ["#include <z>", "#include <y>", "#include <b>", "#include <a>"], 1, 2),
    ],
)
def test_statements(repo, path, merged, ours, theirs):
    def without(*numbers):
        return text(*(line for number, line in enumerate(merged) if number not in numbers))

    picked = three_way(repo, path, without(ours, theirs), without(theirs), without(ours))
    assert picked[path] == text(*merged)


@pytest.mark.parametrize(
    ("base", "target", "source", "merged"),
    [
        ("a, z", "a, m, z", "a, z, b", "a, b, m, z"),
        ("c2, z", "c2, c10, z", "c2, c3, z", "c2, c3, c10, z"),
        ("z, a", "z, a, m", "z, b, a", "z, b, a, m"),
    ],
)
def test_names(repo, base, target, source, merged):
    sides = [f"from m import {names}\n" for names in (base, target, source, merged)]
    assert three_way(repo, "f.py", *sides[:3])["f.py"] == sides[3]

"""Tables and lists that a rule cannot read or write exactly are left to a person."""

import pytest

from backport.apply.rules import entries, markdown_table, name_lists, python_names
from backport.apply.rules.interface import TextCase
from backport.diff.lines import split_lines
from backport.diff.markers import Region, Sides


def answers(rule, path, *texts):
    files = Sides(*(split_lines(text.encode()) for text in texts))
    return list(rule.propose(TextCase(path, files, (Region(*files, 0, 0, 0),))))


@pytest.mark.parametrize(("cell", "merges"), [("e", True), ("eee\\", False)])
def test_a_cell_that_would_escape_its_pipe_is_not_written(cell, merges):
    base, source = "|a|b|\n|-|-|\n|c|d|\n", f"|a|b|\n|-|-|\n| c | {cell} |\n"
    assert bool(answers(markdown_table, "a.md", base, base.replace("b", "f"), source)) == merges


@pytest.mark.parametrize(
    "statement",
    ["['a' 'b']", "['\\x61']", "[" + "-" * 9000 + "1]", "[" + "1+" * 9000 + "1]"],
    ids=["joined", "escaped", "too deep to parse", "too deep for a tree"],
)
def test_a_list_whose_names_are_not_plain_is_not_read(statement):
    found = name_lists.read(split_lines(f"import os\n__all__ = {statement}\n".encode()))
    assert [each.key for each in found] == ["import os"]


@pytest.mark.parametrize("shape", ["import a{}\n", "from m import (\n    a,{}\n    b,\n)\n"])
def test_a_name_is_not_removed_with_a_comment_that_the_target_gave_it(shape):
    base, target = (f"import os\n{shape.format(end)}" for end in ("", "  # It registers the ops."))
    source = base.replace("import a\n", "").replace("    a,\n", "")
    assert answers(python_names, "a.py", base, base, source)
    assert not answers(python_names, "a.py", base, target, source)


def test_a_long_line_that_is_not_python_ends_the_reading():
    assert not name_lists.read((b"import os\n", b" " * 3000 + b"$\n", b"import re\n"))


@pytest.mark.parametrize(
    ("rule", "path", "entry"),
    [
        (python_names, "a.py", "import m{0}{1}\n"),
        (markdown_table, "a.md", "|a{0}|b{0}|\n|-|-|\n|c{0}|d{1}|\n\n"),
    ],
)
def test_a_pick_that_changes_very_many_entries_is_left(rule, path, entry):
    for count, merges in ((3, True), (entries.MOST_CHANGED + 1, False)):
        base, source = ("".join(entry.format(n, end) for n in range(count)) for end in ("", "x"))
        if rule is python_names:
            source = base + source
        assert bool(answers(rule, path, base, base, source)) == merges


def test_a_pick_that_adds_very_many_names_to_one_list_is_left():
    for count, merges in ((3, True), (entries.MOST_CHANGED + 1, False)):
        added = "".join(f", n{n}" for n in range(count))
        texts = (f"from m import a{more}\n" for more in ("", ", b", added))
        assert bool(answers(python_names, "a.py", *texts)) == merges

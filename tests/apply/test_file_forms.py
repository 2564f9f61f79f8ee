"""Line endings, byte-order marks, odd paths and very large files."""

import pytest

from backport.apply.text import MOST_REGIONS
from backport.limits import LARGEST_PARSED
from tests.apply.histories import text, three_way

FORMS = {
    "crlf": lambda content: content.replace("\n", "\r\n"),
    "bom": lambda content: "\ufeff" + content,
    "unterminated": lambda content: content.removesuffix("\n"),
    "all three": lambda content: "\ufeff" + content.removesuffix("\n").replace("\n", "\r\n"),
}
HEADER = text("| Op  | CPU |", "| --- | --- |")
CASES = {
    "é b.py": tuple(
        f"from m import {names}\nx = 1\n" for names in ("a", "a, b", "a, c", "a, b, c")
    ),
    "-`x`|.md": tuple(
        HEADER + text(*(f"| {n}   | √   |" for n in row)) for row in ("a", "ab", "ac", "abc")
    ),
    ":(top)*.txt": (text("a", "b"), text("A", "b"), text("a", "B"), text("A", "B")),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("path", CASES)
def test_the_form_of_a_file_changes_no_result(repo, form, path):
    *sides, merged = map(FORMS[form], CASES[path])
    picked = three_way(repo, path, *sides, "all")
    assert picked[path] == merged
    assert {(hunk.path, hunk.fate) for hunk in picked.hunks} == {(path, "adapted")}
    assert not any("\r" in hunk.original + hunk.result for hunk in picked.hunks)


def test_a_target_that_changed_its_line_endings_keeps_them(repo):
    sides = "a\nb\n", "a\r\nb\r\n", "a\nc\n"
    picked = three_way(repo, "f.txt", *sides)
    assert (picked["f.txt"], picked.fates) == ("a\r\nc\r\n", [("adapted", "line-endings")])
    assert three_way(repo, "f.txt", *sides, "none").stop


def test_markers_in_a_crlf_file_end_in_crlf(repo):
    content = three_way(repo, "f.txt", "a\r\n", "b\r\n", "c\r\n")["f.txt"]
    assert content.count("\r\n") == content.count("\n") == 7


def test_a_file_past_the_size_limit_is_left_with_the_cause(repo):
    bulk = ("x" * 99 + "\n") * (LARGEST_PARSED // 100 + 1)
    picked = three_way(
        repo, "f.txt", *(bulk + end for end in ("a\nb\n", "A\nb\n", "a\nB\n")), "all"
    )
    assert "1 MiB" in picked.stop.conflict.files[0].reason
    assert "<<<<<<<" in picked["f.txt"]


def test_a_file_with_too_many_conflicts_is_left_with_the_cause(repo):
    def file(one, other):
        return text(*(f"{one}{n}\n{other}{n}\nkeep{n}" for n in range(MOST_REGIONS + 1)))

    picked = three_way(repo, "f.txt", file("a", "b"), file("A", "b"), file("a", "B"), "all")
    assert "too many" in picked.stop.conflict.files[0].reason

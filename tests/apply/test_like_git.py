"""Whatever git's cherry-pick does without a conflict, every tier does too."""

import subprocess

import pytest

from tests.apply.histories import History, text

BODY = text(*(f"line {n}" for n in range(12)))
TOP, BOTTOM = BODY.replace("line 0", "top"), BODY.replace("line 11", "bottom")


def pointer(digit, size):
    return text(
        "version https://git-lfs.github.com/spec/v1", f"oid sha256:{digit * 64}", f"size {size}"
    )


def link(target):
    return ("120000", target)


def submodule(digit):
    return ("160000", digit * 40)


LFS = {".gitattributes": "*.pt filter=lfs diff=lfs merge=lfs -text\n", "w.pt": pointer("a", 1)}
ODD = 'données/a "b"\t$(c) [d]*.txt'
OTHER = {"other": "2\n"}
CLEAN = {
    "pick renames": ({"a": BODY}, {"a": TOP}, {"a": None, "b": BOTTOM}),
    "target renames": ({"a": BODY}, {"a": None, "b/c": TOP}, {"a": BOTTOM}),
    "both rename": ({"a": BODY}, {"a": None, "b": TOP}, {"a": None, "b": BOTTOM}),
    "mode": ({"a": BODY}, {"a": TOP}, {"a": ("100755", BODY)}),
    "mode and lines": ({"a": BODY}, {"a": ("100755", TOP)}, {"a": BOTTOM}),
    "symlink": ({"a": link("x")}, OTHER, {"a": link("y"), "b": link("a")}),
    "file becomes symlink": ({"a": BODY}, OTHER, {"a": link("x")}),
    "binary": ({"a": b"\0one"}, OTHER, {"a": b"\0two", "b": b"\0new"}),
    "lfs": (LFS, OTHER, {"w.pt": pointer("b", 2)}),
    "submodule": ({"sub": submodule("1")}, OTHER, {"sub": submodule("2"), "new": submodule("3")}),
    "empty file": ({"a": BODY}, OTHER, {"b": ""}),
    "deletion": ({"a": BODY}, OTHER, {"a": None}),
    "odd path": ({ODD: BODY}, {ODD: TOP}, {ODD: BOTTOM}),
    "path not utf-8": ({"\udce9": BODY}, {"\udce9": TOP}, {"\udce9": BOTTOM}),
    "crlf": tuple({"a": side.replace("\n", "\r\n")} for side in (BODY, TOP, BOTTOM)),
    "union": ({".gitattributes": "a merge=union\n", "a": "x\n"}, {"a": "x\ny\n"}, {"a": "x\nz\n"}),
}
CONFLICTING = {
    "binary": ({"a": b"\0one"}, {"a": b"\0two"}, {"a": b"\0three"}),
    "lfs": (LFS, {"w.pt": pointer("a", 2)}, {"w.pt": pointer("b", 1)}),
    "symlink": ({"a": link("x")}, {"a": link("y")}, {"a": link("z")}),
    "submodule": ({"a": submodule("1")}, {"a": submodule("2")}, {"a": submodule("3")}),
    "two renames": ({"a": BODY}, {"a": None, "b": BODY}, {"a": None, "c": BODY}),
    "two types": ({"a": BODY}, {"a": TOP}, {"a": link("x")}),
    "never merged": ({".gitattributes": "a -merge\n", "a": BODY}, {"a": TOP}, {"a": BOTTOM}),
    "split folder": (
        {"d/a": BODY, "d/b": "b\n" * 9},
        {"d/a": None, "d/b": None, "e/a": BODY, "f/b": "b\n" * 9},
        {"d/new": "new\n"},
    ),
}


def history_of(repo, base, target, source):
    history = History(repo, {"other": "1\n", **base})
    history.release(target)
    history.master(source)
    return history


def cherry_pick(project, history):
    """git's own tree, or None if it conflicts."""
    project.git("checkout", "-q", "--detach", history.tips["release"])
    command = ["git", "cherry-pick", "--no-commit", history.tips["master"]]
    done = subprocess.run(command, cwd=project.root, capture_output=True)
    return None if done.returncode else project.git("write-tree")


@pytest.mark.parametrize("case", CLEAN)
def test_a_clean_pick_gives_gits_tree(project, repo, case):
    history = history_of(repo, *CLEAN[case])
    results = [history.pick(resolve=tier) for tier in ("none", "safe", "all")]
    assert {picked.series.tree for picked in results} == {cherry_pick(project, history)}
    expected = {"adapted"} if case == "union" else {"landed", "present"}
    assert all(picked.hunks and {h.fate for h in picked.hunks} <= expected for picked in results)


@pytest.mark.parametrize("case", CONFLICTING)
def test_no_rule_guesses_at_what_is_not_lines(project, repo, case):
    history = history_of(repo, *CONFLICTING[case])
    for tier in ("none", "all"):
        picked = history.pick(resolve=tier)
        assert ("conflict", None) in picked.fates
        assert all(file.reason for file in picked.stop.conflict.files)
    assert cherry_pick(project, history) is None


def test_a_binary_file_that_is_only_behind_is_replaced_under_all(repo):
    history = History(repo, {"a": b"\0one"})
    history.master({"a": b"\0two"})
    history.master({"a": b"\0three"})
    assert history.pick().stop
    assert history.pick(resolve="all").tree.read("a") == b"\0three"

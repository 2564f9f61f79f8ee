"""What a person sees at a conflict, and how the ledger accounts for their work."""

import pytest

from backport.git import Entry
from tests.apply.histories import History, audit_commits, text


def file(names="a", size=1, last="end"):
    return text(
        f"from m import {names}", "", "", f"size = {size}", "x = 0", "y = 0", f"z = '{last}'"
    )


@pytest.fixture
def history(repo):
    history = History(repo, {"f.py": file(), "g.py": "g = 1\n"})
    history.shrunk = history.release({"f.py": file(size=0)}, "Shrink it")
    history.release({"f.py": file("a, b", size=0)}, "Import b")
    history.grown = history.master({"f.py": file(size=2)}, "Grow it")
    history.master({"f.py": file("a, c", 3, "new"), "g.py": "g = 2\n"})
    return history


def resolved(history, files):
    repo = history.repo
    edits = {
        path: Entry("100644", repo.write_blob(content.encode())) for path, content in files.items()
    }
    tree = repo.edit_tree(history.pick().stop.tree, edits)
    return history.pick(resolved={history.tips["master"]: tree})


def test_a_person_sees_only_the_rest_with_its_base_and_its_causes(history):
    picked = history.pick()
    short = history.tips["master"][:9]
    markers = text(
        "<<<<<<< target",
        "size = 0",
        f"||||||| parent of {short}",
        "size = 2",
        "=======",
        "size = 3",
        f">>>>>>> {short}",
    )
    assert picked["f.py"] == file("a, b, c", 3, "new").replace("size = 3\n", markers)
    assert [fate for fate, _ in picked.fates] == ["adapted", "conflict", "landed", "landed"]
    assert [stages.path for stages in picked.stop.unmerged] == ["f.py"]
    (conflicted,) = picked.stop.conflict.files
    assert conflicted.target_commits == [f"{history.shrunk[:9]} Shrink it"]
    assert conflicted.source_commits == [f"{history.grown[:9]} Grow it"]
    assert picked.stop.conflict.rules_that_would_help == []


def test_a_resolution_by_hand_is_in_the_ledger_beside_the_rules(history):
    picked = resolved(history, {"f.py": file("a, b, c", "max(3, 0)", "new")})
    assert picked.fates == [
        ("adapted", "python-names"),
        ("adapted", "by-hand"),
        ("landed", None),
        ("landed", None),
    ]
    assert "+size = max(3, 0)" in picked.hunks[1].result
    assert not picked.series.extra_changes


def test_keeping_the_targets_whole_file_shows_every_hunk_that_went_with_it(history):
    picked = resolved(history, {"f.py": file("a, b", size=0)})
    assert picked.fates == [("dropped", "by-hand")] * 3 + [("landed", None)]
    assert all(hunk.review for hunk in picked.hunks[:3])


def test_other_edits_by_hand_are_listed(history):
    picked = resolved(history, {"f.py": file("a, b, c", 3, "new"), "h.py": "extra = 1\n"})
    assert [(e.path, e.diff) for e in picked.series.extra_changes] == [
        ("f.py", "-size = 0"),
        ("h.py", "+extra = 1"),
    ]


def by_hand(repo, base, target, source, result, path="k.c"):
    """The hunks of a resolution, which an audit of the same tree must judge alike."""
    history = History(repo, {path: base})
    history.release({path: target})
    history.master({path: source})
    hunks = resolved(history, {path: result}).hunks
    head = history.commit(history.tips["release"], {path: result}, "Port")
    audited = audit_commits(repo, history.tips["release"], head, history.picks()).hunks
    assert [hunk.review for hunk in audited] == [hunk.review for hunk in hunks]
    return hunks


@pytest.mark.parametrize(
    ("target", "source", "result", "reason"),
    [
        ("y = x * 1.0;", "y = min(x, top);", "y = max(x * 1.0, top);", "with different code"),
        ("y = clamp(x);", "long y = x;", "long y = x;", 'branch added: "y = clamp(x);"'),
        ("check(x);\ny = x;", "y = x + 1;", "y = x + 1;", 'branch added: "check(x);"'),
        ("", "y = x;\nz = y;", "y = x;\nz = y;", 'branch deleted: "y = x;"'),
    ],
)
def test_other_words_or_the_loss_of_the_releases_change_need_review(
    repo, target, source, result, reason
):
    sides = (
        text("void f() {", *filter(None, [body]), "}")
        for body in ("y = x;", target, source, result)
    )
    [hunk] = by_hand(repo, *sides)
    assert (hunk.fate, hunk.review) == ("adapted", True) and reason in hunk.reason


def test_keeping_both_sides_as_they_are_needs_no_review(repo):
    sides = (text("a();", *more) for more in ([], ["b();"], ["c();"], ["b();", "c();"]))
    assert [hunk.review for hunk in by_hand(repo, *sides)] == [False]


def test_replacing_the_releases_own_binary_file_needs_review(repo):
    [hunk] = by_hand(repo, "\0old", "\0ours", "\0theirs", "\0theirs", path="weights.bin")
    assert hunk.review and "own version" in hunk.reason


def test_rewording_what_a_rule_had_merged_needs_review(history):
    picked = resolved(history, {"f.py": file("a, c, d", 3, "new")})
    assert (picked.hunks[0].rule, picked.hunks[0].review) == ("by-hand", True)

"""What a person sees at a conflict, and how the ledger accounts for their work."""

import pytest

from backport.git import Entry
from tests.apply.histories import History, text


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

import pytest

from tests.apply.histories import History, behind, text, three_way


def test_edits_on_adjacent_lines_need_all_and_the_conflict_says_so(repo):
    sides = text("a = 1", "b = 1"), text("a = 2", "b = 1"), text("a = 1", "b = 3")
    assert three_way(repo, "f.py", *sides).stop.conflict.rules_that_would_help == ["adjacent-lines"]
    picked = three_way(repo, "f.py", *sides, "all")
    assert picked["f.py"] == text("a = 2", "b = 3")
    assert picked.fates == [("adapted", "adjacent-lines")]
    assert picked.review
    assert (picked.hunks[0].original, "+b = 3" in picked.hunks[0].result) == (
        "-b = 1\n+b = 3",
        True,
    )


def test_separate_edits_within_a_line(repo):
    sides = ("nms(boxes, scores, 1)\n", "nms(rois, scores, 1)\n", "nms(boxes, scores, 2)\n")
    picked = three_way(repo, "f.txt", *sides, "all")
    assert picked["f.txt"] == "nms(rois, scores, 2)\n"
    assert picked.fates == [("adapted", "within-line")]


@pytest.mark.parametrize(
    "sides",
    [
        ("pin torch at 2.1.0\n", "pin torch at 2.1.4\n", "pin torch at 2.2.0\n"),
        ("if left < right then\n", "if left <= right then\n", "if left > right then\n"),
    ],
)
def test_two_edits_of_one_token_stay_a_conflict(repo, sides):
    picked = three_way(repo, "f.txt", *sides, "all")
    assert picked.fates == [("conflict", None)]


def test_an_insertion_leaves_out_the_context_that_the_target_lacks(repo):
    fork, parent = text("first", "last"), text("first", "unpicked", "last")
    picked = behind(
        repo, "f.txt", fork, parent, text("first", "unpicked", "new", "last"), small=True
    )
    assert picked["f.txt"] == text("first", "new", "last")
    assert picked.fates == [("adapted", "missing-context")]


def test_an_insertion_keeps_the_blank_line_that_sets_it_off(repo):
    fork, parent = text("top", "", "last"), text("top", "", "unpicked", "", "last")
    picked = behind(repo, "f.txt", fork, parent, text("top", "", "unpicked", "new", "", "last"))
    assert picked["f.txt"] == text("top", "", "new", "", "last")


def test_insertions_by_both_sides_are_both_kept(repo):
    picked = three_way(repo, "f.txt", text("a"), text("a", "ours"), text("a", "theirs"), "all")
    assert picked["f.txt"] == text("a", "ours", "theirs")
    assert picked.fates == [("adapted", "both-inserted")]


def test_an_insertion_that_the_target_has_among_others_is_present(repo):
    picked = three_way(repo, "f.txt", text("a"), text("a", "x", "y"), text("a", "y"), "all")
    assert picked.fates == [("present", "both-inserted")]
    assert picked.series.steps[0].outcome == "already-present"


def test_two_versions_of_a_new_file_are_not_joined(repo):
    history = History(repo, {"a": "a\n"})
    history.release({"new.txt": "ours\n"})
    history.master({"new.txt": "theirs\n"})
    assert history.pick(resolve="all").stop


def test_two_definitions_of_one_name_are_left_to_a_person(repo):
    base = text("import os", "")
    ours = base + text("def nms():", "    return os.name")
    theirs = base + text("def nms(boxes, scores):", "    print(boxes, scores)")
    assert three_way(repo, "f.py", base, ours, theirs, "all").stop


def test_overlapping_deletions(repo):
    picked = three_way(repo, "f.txt", text(*"abcde"), text(*"ade"), text(*"abe"), "all")
    assert picked["f.txt"] == text(*"ae")
    assert picked.fates == [("adapted", "both-deleted")]


def test_a_target_that_is_only_behind_takes_the_source_and_names_what_comes_along(repo):
    fork, parent = text("top", "v = 1"), text("top", "limit = 9", "v = 2")
    picked = behind(repo, "f.txt", fork, parent, text("top", "limit = 9", "v = 3"))
    assert picked["f.txt"] == text("top", "limit = 9", "v = 3")
    (hunk,) = picked.hunks
    assert (hunk.rule, hunk.review) == ("only-behind", True)
    assert 'adds "limit = 9"' in hunk.reason
    assert repo.commit(hunk.source).parents[0][:9] in hunk.reason


def test_a_small_unpicked_commit_comes_along_and_a_slice_of_a_large_one_does_not(repo):
    sides = text("a = 1", "b = 1"), text("a = 2", "b = 1"), text("a = 2", "b = 3")
    assert behind(repo, "f.txt", *sides, small=True)["f.txt"] == text("a = 2", "b = 3")
    assert behind(repo, "f.txt", *sides, small=False)["f.txt"] == text("a = 1", "b = 3")


def test_the_candidate_that_passes_the_checks_wins(repo):
    fork = text("def f(x):", "    return x")
    parent = text("def f(x):", "    scale = 2", "    return x")
    source = text("def f(x):", "    scale = 2", "    return x * scale")
    picked = behind(repo, "f.py", fork, parent, source)
    assert picked["f.py"] == source


def test_a_line_that_the_target_ported_and_reverted_does_not_come_back(repo):
    fork, parent = text("top", "v = 1"), text("top", "risky = True", "v = 2")
    history = History(repo, {"f.txt": fork})
    history.master({"f.txt": parent})
    history.release({"f.txt": parent})
    history.release({"f.txt": fork}, "Revert")
    history.master({"f.txt": text("top", "risky = True", "v = 3")})
    assert history.pick(resolve="all")["f.txt"] == text("top", "v = 3")


def test_a_target_that_is_behind_in_layout_takes_the_new_layout(repo):
    sides = text("f(a,b)", "x"), text("f(a, b)", "x"), text("f(a, b)", "y")
    picked = behind(repo, "f.txt", *sides)
    assert (picked["f.txt"], picked.fates) == (sides[2], [("adapted", "layout")])


def test_a_touch_up_of_a_block_that_the_target_lacks_is_dropped(repo):
    block = [f"step {number}" for number in range(10)]
    source = text("top", *block[:5], "step five", *block[6:])
    picked = behind(repo, "f.txt", text("top"), text("top", *block), source)
    assert picked.fates == [("dropped", "absent-lines")]
    assert picked.series.steps[0].outcome == "dropped"

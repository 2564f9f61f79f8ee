from tests.apply.histories import History, text

CODE = text(*(f"threshold_number_{n} = compute_threshold({n})" for n in range(20)))
CHANGED = CODE.replace("compute_threshold(5)", "0")


def test_a_change_to_a_file_that_the_target_deleted_is_dropped(repo):
    history = History(repo, {"pkg/old.py": CODE, "pkg/kept.py": "a = 1\n"})
    history.release({"pkg/old.py": None})
    history.master({"pkg/old.py": CHANGED, "pkg/kept.py": "a = 2\n"})
    picked = history.pick()
    assert picked.fates == [("landed", None), ("dropped", "deleted-file")]
    assert "pkg/old.py" not in picked.tree
    assert history.pick(resolve="none").stop


def test_it_is_not_dropped_by_default_if_the_code_moved_to_another_file(repo):
    other = text(*(f"unrelated_{n} = {n}" for n in range(200)))
    history = History(repo, {"pkg/old.py": CODE, "pkg/big.py": other})
    history.release({"pkg/old.py": None, "pkg/big.py": other + CODE})
    history.master({"pkg/old.py": CHANGED})
    assert history.pick().stop.conflict.rules_that_would_help == ["deleted-file"]
    (hunk,) = history.pick(resolve="all").hunks
    assert hunk.review
    assert "pkg/big.py" in hunk.reason


def test_code_that_the_target_never_had_is_a_conflict_but_a_test_is_dropped(repo):
    history = History(repo, {"pkg/kept.py": "a = 1\n"})
    added = history.master({"pkg/op.py": CODE, "tests/test_op.py": "b = 1\n"}, "Add op")
    history.master({"pkg/op.py": CHANGED, "tests/test_op.py": "b = 2\n", "pkg/kept.py": "a = 2\n"})
    picked = history.pick()
    assert [fate for fate, _ in picked.fates] == ["landed", "conflict", "dropped"]
    (file,) = picked.stop.conflict.files
    assert file.source_commits == [f"{added[:9]} Add op"]


def test_new_files_in_a_removed_package_are_dropped_through_the_whole_series(repo):
    history = History(repo, {"pkg/device/__init__.py": CODE, "pkg/kept.py": "a = 1\n"})
    history.release({"pkg/device/__init__.py": None})
    first = history.master({"pkg/device/npu/run.py": "x = 1\n", "pkg/ops/new.py": "y = 1\n"})
    second = history.master({"pkg/device/npu/run.py": "x = 2\n"})
    picked = history.pick(first, second)
    dropped = ("dropped", "removed-package")
    assert picked.fates == [dropped, ("landed", None), dropped]
    assert "pkg/device" not in picked.tree
    assert "pkg/device/npu/run.py" in history.pick(first, resolve="none").tree


def test_a_folder_of_release_notes_is_no_package(repo):
    history = History(repo, {"news/1.rst": "One.\n", "a": "a\n"})
    history.release({"news/1.rst": None})
    history.master({"news/2.rst": "Two.\n"})
    assert history.pick().fates == [("landed", None)]


def test_a_new_file_follows_a_folder_that_the_target_renamed(repo):
    history = History(repo, {"old/a.py": CODE})
    history.release({"old/a.py": None, "new/a.py": CODE})
    history.master({"old/b.py": "b = 1\n"})
    assert history.pick().stop
    picked = history.pick(resolve="all")
    assert (picked["new/b.py"], picked.fates) == ("b = 1\n", [("adapted", "moved-folder")])


def test_a_deletion_goes_through_only_if_the_target_has_not_touched_the_file(repo):
    history = History(repo, {"a.py": CODE, "b": "b\n"})
    history.master({"a.py": CHANGED})
    history.master({"a.py": None})
    picked = history.pick()
    assert ("a.py" in picked.tree, picked.fates) == (False, [("adapted", "stale-file")])
    history.release({"a.py": CODE + "release_only = 1\n"})
    assert history.pick(resolve="all").stop


def test_a_file_where_the_target_has_a_folder_is_a_conflict(repo):
    history = History(repo, {"a": "a\n"})
    history.release({"name/inner": "x\n"})
    history.master({"name": "y\n"})
    picked = history.pick(resolve="all")
    assert picked.fates == [("conflict", None)]
    assert picked.stop.conflict.files

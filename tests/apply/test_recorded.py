"""git rerere and merge drivers."""

import subprocess

import pytest

from backport.git import Repo
from tests.apply.histories import History, text


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def record(project, history, resolution):
    project.git("config", "rerere.enabled", "true")
    project.git("checkout", "-q", "--detach", history.tips["release"])
    command = ["git", "cherry-pick", history.tips["master"]]
    assert subprocess.run(command, cwd=project.root, capture_output=True).returncode == 1
    project.write({"f.txt": resolution})
    project.git("rerere")
    project.git("cherry-pick", "--abort")


@pytest.fixture
def conflict(repo):
    def file(value, shared="old"):
        return text("first", "", "", "", f"size = {value}", f"{shared} in both", "end")

    history = History(repo, {"f.txt": file(1)})
    history.release({"f.txt": file(2, "new")})
    history.master({"f.txt": file(3, "new")})
    return history, file


@pytest.mark.parametrize("style", ["merge", "diff3", "zdiff3"])
def test_a_recorded_resolution_is_replayed_and_the_cache_is_left_alone(project, conflict, style):
    history, file = conflict
    project.git("config", "merge.conflictStyle", style)
    record(project, history, file(23, "new"))
    history.release({"f.txt": file(2, "new").replace("first", "since changed")})
    cache = files_under(project.root / ".git" / "rr-cache")
    picked = history.pick()
    assert picked["f.txt"] == file(23, "new").replace("first", "since changed")
    assert {hunk.rule for hunk in picked.hunks} == {"rerere"}
    assert picked.review, "it rewrites a line that the release added"
    assert files_under(project.root / ".git" / "rr-cache") == cache


def test_none_and_a_disabled_rerere_replay_nothing(project, conflict):
    history, file = conflict
    record(project, history, file(23, "new"))
    assert history.pick(resolve="none").stop
    project.git("config", "rerere.enabled", "false")
    assert history.pick().stop


def test_a_recorded_resolution_that_leaves_the_hunk_out_says_so(project, repo):
    history = History(repo, {"f.txt": "size = 1\n"})
    history.release({"f.txt": "size = 2\n"})
    history.master({"f.txt": "size = 3\n"})
    record(project, history, "size = 2\n")
    picked = history.pick()
    assert (picked.fates, picked.review) == ([("dropped", "rerere")], True)


def driven(repo, driver):
    history = History(repo, {"sub/f.txt": "a\n"})
    history.release({"sub/.gitattributes": f"*.txt merge={driver}\n", "sub/f.txt": "a\nours\n"})
    history.master({"sub/f.txt": "a\ntheirs\n"})
    return history


def test_a_driver_is_chosen_by_the_targets_attributes_and_run_outside_the_checkout(project, repo):
    project.write(
        {
            ".gitattributes": "*.txt -merge\n",
            "tools/join.sh": 'echo chatter; touch litter; sort -u "$1" "$2" -o "$1"\n',
        }
    )
    project.git("config", "merge.join.driver", "sh tools/join.sh %A %B")
    status = project.git("status", "--porcelain", "--ignored")
    picked = driven(repo, "join").pick(resolve="none")
    assert picked["sub/f.txt"] == "a\nours\ntheirs\n"
    assert picked.fates == [("adapted", "merge-driver")]
    assert project.git("status", "--porcelain", "--ignored") == status


def test_the_checkouts_attributes_do_not_count(project, repo):
    project.write({".gitattributes": "*.txt merge=union\n"})
    assert driven(repo, "text").pick(resolve="none").stop


def test_a_driver_works_in_a_bare_clone(project):
    with Repo.open(project.remote) as bare:
        before = set(project.remote.iterdir())
        assert driven(bare, "union").pick()["sub/f.txt"] == "a\nours\ntheirs\n"
        assert set(project.remote.iterdir()) == before


def test_a_driver_that_keeps_the_targets_side_loses_nothing_in_silence(project, repo):
    project.git("config", "merge.ours.driver", "true")
    picked = driven(repo, "ours").pick()
    assert (picked.fates, picked.review) == ([("dropped", "merge-driver")], True)
    assert picked.series.steps[0].outcome == "dropped"


def test_a_driver_that_fails_leaves_a_conflict_that_names_it(project, repo):
    project.git("config", "merge.strict.driver", "false")
    assert "strict" in driven(repo, "strict").pick(resolve="all").stop.conflict.files[0].reason


def test_a_driver_that_takes_the_sources_side_needs_review(project, repo):
    project.git("config", "merge.theirs.driver", "cp %B %A")
    [hunk] = driven(repo, "theirs").pick().hunks
    assert hunk.review and 'the release branch added: "ours"' in hunk.reason


def test_a_recorded_resolution_in_other_words_needs_review(project, repo):
    history = History(repo, {"f.txt": "start\n"})
    history.release({"f.txt": "start\nours\n"})
    history.master({"f.txt": "start\ny = min(x, top)\n"})
    record(project, history, "start\nours\ny = max(x, top)\n")
    picked = history.pick()
    assert (picked.fates, picked.review) == ([("adapted", "rerere")], True)

import os
import shutil
import stat

import pytest

from backport.errors import GitError
from backport.git import Entry
from backport.git.diff import diff
from backport.git.merge import scratch_commit
from backport.git.worktree import Worktree


def test_a_missing_object_is_an_error_and_reading_goes_on(project):
    with project.open() as repo:
        with pytest.raises(GitError, match="not in this repository"):
            repo.blob("1" * 40)
        assert repo.tree("master").read("README.md") == b"A project.\n"


def test_outputs_are_recalled_until_they_take_too_much_memory(project, monkeypatch):
    monkeypatch.setattr("backport.git.commands._CACHED_BYTES", 500)
    with project.open() as repo:
        run, asked = repo.run, []
        monkeypatch.setattr(repo, "run", lambda *args: asked.append(args) or run(*args))
        small = [("rev-parse", "--sq-quote", str(number)) for number in range(70)]
        assert [repo.recall(*args) for args in small * 2] == [run(*args) for args in small] * 2
        assert asked == small
        repo.recall("rev-parse", "--sq-quote", "long" * 100)
        repo.recall("rev-parse", "--sq-quote", "next")
        repo.recall(*small[0])
        assert asked.count(small[0]) == 2


def test_editing_a_tree_swaps_files_and_folders_and_drops_empty_ones(project):
    project.commit("Add", {"a/b/c": "c\n", "file": "f\n"})
    with project.open() as repo:
        new = Entry("100644", repo.write_blob(b"new\r\n"))
        edits = {"a/b/c": None, "file": None, "file/inner": new}
        tree = repo.tree(repo.edit_tree(repo.tree("master").id, edits))
        assert list(tree.listdir()) == ["README.md", "file"]
        assert tree.read("file/inner") == b"new\r\n"


def test_git_and_its_hooks_do_not_see_a_forge_token(project, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "a-made-up-token")
    with project.open() as repo:
        assert repo.text("-c", 'alias.show-it=!echo "[$GITHUB_TOKEN]"', "show-it") == "[]"
        with pytest.raises(GitError) as raised:
            repo.run("rev-list", "a-made-up-token", "--")
    assert raised.value.cause == "git could not read the history: bad revision '***'"


def test_a_failure_has_a_cause_and_a_next_step_in_place_of_the_command(project):
    sha = project.commit("Add", {"a": "a\n"})
    blob = project.git("rev-parse", "master:a")
    (project.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    with project.open() as repo, pytest.raises(GitError) as raised:
        diff(repo, f"{sha}^", sha)
    assert raised.value.cause == f"git could not compare two versions: unable to read {blob}"
    assert "git fsck" in raised.value.next_step


def test_objects_in_a_shared_repository_stay_writable_for_the_group(project):
    project.git("config", "core.sharedRepository", "group")
    shutil.rmtree(project.root / ".git/objects")
    (project.root / ".git/objects").mkdir()
    with project.open() as repo:
        commit = scratch_commit(repo, repo.empty_tree())
    assert (project.root / ".git/objects" / commit[:2]).stat().st_mode & stat.S_IWGRP


def test_the_variables_of_a_hook_reach_no_git_command_and_stay_set(project, monkeypatch):
    monkeypatch.setenv("GIT_INDEX_FILE", "the-users-index")
    with project.open() as repo:
        assert repo.text("rev-parse", "--git-path", "index") == ".git/index"
    assert os.environ["GIT_INDEX_FILE"] == "the-users-index"


def test_a_worktree_keeps_the_times_of_unchanged_files(project, tmp_path):
    first, second = project.commit("One", {"a": "1\n"}), project.commit("Two", {"a": "2\n"})
    with project.open() as repo:
        worktree = Worktree(repo, tmp_path / "tree")
        worktree.check_out(first)
        written = (worktree.path / "README.md").stat().st_mtime_ns
        worktree.check_out(second)
    assert (worktree.path / "a").read_text() == "2\n"
    assert (worktree.path / "README.md").stat().st_mtime_ns == written
    assert project.git("status", "--porcelain", cwd=worktree.path) == ""
    assert project.git("worktree", "prune", "--dry-run", "--verbose") == ""
    project.git("worktree", "remove", worktree.path)


@pytest.mark.parametrize("lost", ["folder", "link", "zeros", "admin", "index"])
def test_a_broken_worktree_is_made_again(project, tmp_path, lost):
    sha = project.commit("One", {"a": "1\n"})
    with project.open() as repo:
        worktree = Worktree(repo, tmp_path / "tree")
        worktree.check_out(sha)
        if lost == "link":
            (worktree.path / ".git").unlink()
        elif lost == "zeros":
            (worktree.path / ".git").write_bytes(bytes(60))
        elif lost == "index":
            (worktree.admin_dir / "index").write_text("half an index")
        else:
            shutil.rmtree(worktree.path if lost == "folder" else worktree.admin_dir)
        worktree.check_out(sha)
    assert project.git("status", "--porcelain", cwd=worktree.path) == ""
    assert project.git("worktree", "list").count("\n") == 1


def test_removing_ours_spares_a_users_worktree_on_an_absent_disk(project, tmp_path):
    project.git("worktree", "add", "-q", tmp_path / "theirs", "2.x")
    shutil.rmtree(tmp_path / "theirs")
    with project.open() as repo:
        worktree = Worktree(repo, tmp_path / "tree")
        worktree.check_out(repo.resolve("master"))
        worktree.remove()
    assert not worktree.path.exists() and "theirs" in project.git("worktree", "list")


@pytest.mark.parametrize(
    "revision",
    ["", "^master", "master\ninfo 2.x", "2.x@{upstream}", "--all", "master:README.md", "1" * 40],
)
def test_text_that_names_no_commit_is_not_found_and_reading_goes_on(project, revision):
    with project.open() as repo:
        assert repo.find(revision) is None
        assert repo.find("master") == project.git("rev-parse", "master")


def test_a_ref_is_found_where_it_is_now(project):
    with project.open() as repo:
        assert repo.find("master") and repo.find("topic") is None
        for step in ("Loose", "Packed"):
            sha = project.commit(step)
            project.git("branch", "-f", "topic")
            if step == "Packed":
                project.git("gc", "-q")
            assert repo.find("master") == repo.find("topic") == repo.find(sha[:8]) == sha

import pytest

from backport.errors import UsageError
from backport.model import MergedPullRequest
from tests.plan.texts import numbered, picked

SUBJECTS = ["Add a", "Add b", "Add c"]


def add_files(project, subjects=SUBJECTS, on="master"):
    return [project.commit(s, {f"{n}.txt": s}, on=on) for n, s in enumerate(subjects)]


def merged(tip, messages=SUBJECTS, count=None):
    return MergedPullRequest(7, "Add files", "master", tip, count or len(messages), messages)


def merge_topic(project, extra=None):
    project.git("branch", "topic")
    shas = add_files(project, on="topic")
    project.commit("Meanwhile", {"other.txt": "other"})
    project.git("merge", "-q", "--no-ff", "--no-commit", "topic")
    return shas, project.commit("Merge pull request #7 from someone/topic", extra)


def files_of(project, plan):
    return set(project.git("ls-tree", "--name-only", plan.series.tree).split()) - {"README.md"}


def test_named_commits_go_in_history_order_once(project, plan):
    a, b, c = add_files(project)
    result = plan(c, a, f"{a}..{c}")
    assert picked(result) == [a, b, c]
    assert any("history order" in note for note in result.notes)


def test_an_empty_range_is_a_success_with_no_pull_request(project):
    a, b, _ = add_files(project)
    for revision in (f"{a}..{a}", f"{b}..{a}"):
        run = project.backport("pick", revision, "--json")
        assert (run.code, run.target["status"]) == (0, "already-present")
        assert run.target["pull_request"] is None
        assert any("is empty" in note for note in run.target["notes"])


def test_a_merge_is_measured_from_its_first_parent_unless_told(project, plan):
    _, merge = merge_topic(project)
    first, second = plan(merge), plan(merge, mainline=2)
    assert files_of(project, first) == {"0.txt", "1.txt", "2.txt"}
    assert any("first parent" in note for note in first.notes)
    assert files_of(project, second) == {"other.txt"}
    with pytest.raises(UsageError, match="has 2 parents"):
        plan(merge, mainline=3)


def test_a_range_says_when_a_merge_in_it_has_changes_of_its_own(project, plan):
    start = project.git("rev-parse", "HEAD")
    _, merge = merge_topic(project, {"0.txt": "Changed while merging"})
    result = plan(f"{start}..{merge}")
    assert len(result.picks) == 4
    assert any(f"{merge[:9]} has changes of its own" in note for note in result.notes)


def test_a_ported_commit_that_now_conflicts_is_skipped_only_in_a_range(project, plan):
    project.fork({"a.py": numbered()})
    start = project.git("rev-parse", "HEAD")
    ported = project.commit("Raise", {"a.py": numbered(l5="limit = 50")})
    last = project.commit("Add b", {"b.txt": "b"})
    project.commit("Raise", {"a.py": numbered(l5="limit = 50")}, on="2.x")
    project.commit("Raise more", {"a.py": numbered(l5="limit = 60")}, on="2.x")
    assert picked(plan(f"{start}..{last}")) == [last]
    assert plan(ported).series.stop


def test_a_named_commit_is_picked_whatever_a_trailer_claims(project, plan):
    sha = project.commit("Add a", {"a.txt": "a"})
    project.commit(f"Add a\n\n(cherry picked from commit {sha})", on="2.x")
    assert files_of(project, plan(sha)) == {"a.txt"}


@pytest.mark.parametrize("subject", ["Add files (#7)", "Add files", "Reworded", "Add c"])
def test_a_squashed_pull_request_is_its_one_commit(project, plan, subject):
    add_files(project, ["Earlier", "Unrelated"])
    tip = project.commit(subject, {"all.txt": "all"})
    assert picked(plan(pr=7, merged=merged(tip))) == [tip]


def test_a_squash_after_a_commit_with_one_of_its_subjects(project, plan):
    project.commit("Add b", {"b.txt": "b"})
    tip = project.commit("Add files (#7)", {"all.txt": "all"})
    assert picked(plan(pr=7, merged=merged(tip))) == [tip]


@pytest.mark.parametrize("messages", [SUBJECTS, ["Add a", "Merge branch 'master'", *SUBJECTS[1:]]])
def test_a_rebased_pull_request_is_all_its_commits(project, plan, messages):
    project.commit("Unrelated")
    shas = add_files(project)
    assert picked(plan(pr=7, merged=merged(shas[-1], messages))) == shas


@pytest.mark.parametrize(
    ("messages", "count"),
    [(["Add a", "Add b", "Dropped", "Add c"], None), (["Add a"], 300), ([*SUBJECTS, "Gone"], None)],
)
def test_a_rebase_that_does_not_add_up_is_refused(project, plan, messages, count):
    shas = add_files(project)
    with pytest.raises(UsageError, match="neither a squash nor a rebase"):
        plan(pr=7, merged=merged(shas[-1], messages, count))


@pytest.mark.parametrize("with_forge", [True, False])
def test_a_merged_pull_request_is_its_own_commits(project, plan, with_forge):
    shas, merge = merge_topic(project)
    assert picked(plan(pr=7, merged=merged(merge) if with_forge else None)) == shas


def test_what_was_changed_while_merging_a_pull_request_is_picked_too(project, plan):
    _, merge = merge_topic(project, {"while_merging.txt": "x"})
    result = plan(pr=7, merged=merged(merge))
    assert files_of(project, result) == {"0.txt", "1.txt", "2.txt", "while_merging.txt"}


def test_without_a_forge_the_number_is_found_in_subjects(project, plan):
    subjects = ["Add a (#7)", "Add b (#70)", 'Revert "Add a (#7)" (#71)', "Follow #7 up"]
    shas = add_files(project, subjects)
    assert picked(plan(pr=7)) == shas[:1]
    with pytest.raises(UsageError, match="PR #8 was not found on the source branch"):
        plan(pr=8)
    project.commit("Something else (#70)")
    with pytest.raises(UsageError, match="Several separate commits"):
        plan(pr=70)


def test_a_pull_request_that_landed_elsewhere_names_its_branch(plan):
    with pytest.raises(UsageError, match="not in this clone"):
        plan(pr=7, merged=merged("1" * 40))

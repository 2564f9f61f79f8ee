import pytest

from backport.config.layout import LayoutConfig
from backport.plan import links
from backport.plan.survey import survey
from tests.plan.texts import numbered

FIX = {"a.py": numbered(l5="limit = 50", l20="limit_again = 50")}
HALF = {"a.py": numbered(l5="limit = 50")}
# Other neighbours make the patch id differ.
DRIFT = {"l3": "release_only = 1"}
DRIFTED_FIX = {"a.py": numbered(l5="limit = 50", l20="limit_again = 50", **DRIFT)}


@pytest.fixture
def row(project):
    project.fork({"a.py": numbered(), "b.py": numbered(10)})

    def of(sha):
        with project.open() as repo:
            found = survey(repo, repo.resolve("master"), repo.resolve("2.x"), LayoutConfig())
        return next(row for row in found.commits if row.sha == sha)

    return of


@pytest.mark.parametrize(
    ("message", "clue"),
    [
        ("Other words\n\n(cherry picked from commit {sha})", "trailer"),
        ("Other words\r\n\r\n(cherry picked from commit {sha:.9})\r\n", "trailer"),
        ("Other words (#12) (#30)", "pr-number"),
        ("[2.x] Raise the limit (#30)", "subject"),
        ("Many picks (#30)\n\n* Tidy\n\n* Raise the limit", "squash-body"),
        ("Other words", "content"),
    ],
)
def test_each_kind_of_evidence(project, row, message, clue):
    sha = project.commit("Raise the limit (#12)", FIX)
    project.commit("Drift", {"a.py": numbered(**DRIFT)}, on="2.x")
    port = project.commit(message.format(sha=sha), DRIFTED_FIX, on="2.x")
    found = row(sha)
    assert (found.state, found.clue) == ("present", clue)
    assert found.ports == (() if clue == "content" else (port,))


def test_a_patch_id_holds_after_the_lines_changed_again(project, row):
    sha = project.commit("Raise the limit", FIX)
    project.commit("Other words", FIX, on="2.x")
    project.commit("More", {"a.py": numbered(l5="limit = 60", l20="limit_again = 60")}, on="2.x")
    assert (row(sha).state, row(sha).clue) == ("present", "patch-id")


@pytest.mark.parametrize("subject", ["Raise the limit", "Other words (#12)"])
def test_a_subject_or_number_alone_is_no_evidence(project, row, subject):
    sha = project.commit("Raise the limit (#12)", FIX)
    project.commit(subject, {"a.py": numbered(l5="limit = 7")}, on="2.x")
    assert row(sha).state == "missing"
    assert "but not its change" in row(sha).evidence


@pytest.mark.parametrize("subject", ["Check the input", "Other words"])
def test_the_same_line_in_another_place_is_no_evidence(project, row, subject):
    sha = project.commit("Check the input", {"a.py": numbered(l5="value_5 = 5\ncheck(x)")})
    project.commit(subject, {"a.py": numbered(l20="value_20 = 20\ncheck(x)")}, on="2.x")
    assert row(sha).state == "missing"


def test_a_port_that_lost_a_hunk_is_partial(project, row):
    sha = project.commit("Raise the limit", FIX)
    project.commit(f"Port\n\n(cherry picked from commit {sha})", HALF, on="2.x")
    assert row(sha).state == "partial"
    assert "1 of 2 hunks differ, in a.py" in row(sha).evidence


def test_one_ported_line_does_not_count_for_an_equal_line(project, row):
    once = {"l5": "value_5 = 5\ncheck(x)"}
    sha = project.commit("Check", {"a.py": numbered(**once, l20="value_20 = 20\ncheck(x)")})
    project.commit("Check", {"a.py": numbered(**once)}, on="2.x")
    assert row(sha).state == "partial"


@pytest.mark.parametrize("message", ["Back out\n\nThis reverts commit {port}.", "No word of it"])
def test_a_reverted_port_is_missing_until_it_lands_again(project, row, message):
    sha = project.commit("Raise the limit", FIX)
    port = project.commit(f"Raise the limit\n\n(cherry picked from commit {sha})", FIX, on="2.x")
    revert = project.commit(message.format(port=port), {"a.py": numbered()}, on="2.x")
    assert row(sha).state == "missing"
    project.commit(f"Again\n\nThis reverts commit {revert}.", FIX, on="2.x")
    assert row(sha).state == "present"


def test_a_new_file_that_was_ported_and_deleted_is_missing(project, row):
    sha = project.commit("Add c", {"c.py": numbered(4)})
    project.commit("Add c", {"c.py": numbered(4)}, on="2.x")
    project.commit("Tidy", {"c.py": None}, on="2.x")
    assert row(sha).state == "missing"


def test_lines_that_both_branches_took_out_again_are_still_ported(project, row):
    shas = [project.commit(m, f) for m, f in [("Try", HALF), ("Tidy", {"a.py": numbered()})]]
    project.commit("Try", HALF, on="2.x")
    project.commit("Tidy", {"a.py": numbered()}, on="2.x")
    assert [row(sha).state for sha in shas] == ["present", "present"]


def test_content_is_found_in_a_file_that_the_target_moved(project, row):
    sha = project.commit("Raise the limit", FIX)
    project.commit("Move", {"a.py": None, "new/é a.py": FIX["a.py"]}, on="2.x")
    assert (row(sha).state, row(sha).clue) == ("present", "content")


def test_a_port_is_whole_without_the_files_that_the_target_removed(project, row):
    sha = project.commit("Raise the limit", FIX | {"b.py": numbered(11)})
    only_there = project.commit("Grow b", {"b.py": numbered(12)})
    project.commit("Remove b", {"b.py": None}, on="2.x")
    project.commit("Raise the limit", FIX, on="2.x")
    assert row(sha).state == "present"
    assert row(only_there).evidence == "the target removed its files"


def test_binary_files_deletions_and_empty_commits(project, row):
    picture = project.commit("Picture", {"p.bin": b"\0one"})
    other = project.commit("Other picture", {"q.bin": b"\0two"})
    removal = project.commit("Remove b", {"b.py": None})
    empty = project.commit("Nothing")
    project.commit("All at once", {"p.bin": b"\0one", "q.bin": b"\0!", "b.py": None}, on="2.x")
    states = [row(sha).state for sha in (picture, other, removal, empty)]
    assert states == ["present", "missing", "present", "present"]


def test_a_change_of_indentation_is_a_change(project, row):
    sha = project.commit("Indent", {"a.py": numbered(l5="    value_5 = 5")})
    project.commit("Drift", {"a.py": numbered(l25="release_only = 1")}, on="2.x")
    assert row(sha).state == "missing"


def test_it_says_when_too_many_messages_are_alike(project, row, monkeypatch):
    monkeypatch.setattr(links, "MAX_LINKS", 1)
    project.commit("Tidy", FIX)
    for line in ("one = 1", "two = 2"):
        project.commit("Tidy", {"a.py": numbered(l9=line)}, on="2.x")
    with project.open() as repo:
        found = survey(repo, repo.resolve("master"), repo.resolve("2.x"), LayoutConfig())
    assert "For 1 commits, only" in found.notes[0]


def test_a_commit_has_the_number_of_the_merge_that_brought_it(project, row):
    project.git("branch", "topic")
    sha = project.commit("Raise the limit", FIX, on="topic")
    project.git("merge", "--no-ff", "-m", "Merge pull request #12 from someone/topic", "topic")
    project.commit("Other words (#12)", DRIFTED_FIX, on="2.x")
    assert (row(sha).state, row(sha).clue) == ("present", "pr-number")

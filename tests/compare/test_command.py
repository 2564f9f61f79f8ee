"""The comparison in `pick` and `audit`."""

import pytest

from tests.parity import toy

HELPER = "def pad(n):\n    return n + {}\n"
USER = "from lib.pad import pad\n\n\ndef size(n):\n    return pad(n) * {}\n"


@pytest.fixture
def history(project):
    project.fork(
        {"lib/__init__.py": "", "lib/pad.py": HELPER.format(1), "lib/size.py": USER.format(1)}
    )
    cause = project.commit("Pad more", {"lib/pad.py": HELPER.format(2)})
    return cause, project.commit("Double", {"lib/size.py": USER.format(2)})


def test_a_difference_needs_review_and_its_commit_is_a_prerequisite(project, history, tmp_path):
    cause, sha = history
    run = project.backport("pick", sha, "--no-build", "--no-push", "--report-dir", tmp_path / "r")
    for page in (run.out, (tmp_path / "r/report.md").read_text()):
        assert "Needs review" in page and "`size` -> `pad`" in page.replace("&gt;", ">").replace(
            "\\", ""
        )
        assert cause[:9] in page and "+    return n + 2" in page
    assert "pad at lib/pad.py:1" in (tmp_path / "r/junit.xml").read_text()
    audited = project.backport("audit", f"2.x..backport/2.x/{sha[:9]}", "--json").target
    assert (audited["codes"], audited["differences"][0]["commits"]) == (["code-differs"], [cause])
    assert [(each["sha"], each["picked"]) for each in audited["prerequisites"]] == [(cause, False)]


def test_with_prerequisites_removes_the_difference(project, history):
    cause, sha = history
    target = project.backport("pick", sha, "--with-prerequisites", "--dry-run", "--json").target
    assert (target["status"], [each["source"] for each in target["commits"]]) == (
        "ready",
        [cause, sha],
    )


def test_a_prerequisite_that_would_conflict_is_only_listed(project, history):
    cause, sha = history
    own = project.commit("Pad otherwise", {"lib/pad.py": HELPER.format(3)}, on="2.x")
    target = project.backport("pick", sha, "--with-prerequisites", "--dry-run", "--json").target
    assert (target["codes"], target["differences"][0]["commits"]) == (
        ["code-differs"],
        [cause, own],
    )


def test_commits_that_were_ported_or_reverted_are_not_blamed(project, history):
    _, sha = history
    project.commit("Pad more, ported", {"lib/pad.py": HELPER.format(2)}, on="2.x")
    project.commit("Try", {"lib/pad.py": HELPER.format(9)})
    project.commit("Undo", {"lib/pad.py": HELPER.format(2)})
    cause = project.commit("Pad even more", {"lib/pad.py": HELPER.format(4)})
    later = project.commit("Triple", {"lib/size.py": USER.format(3)})
    target = project.backport("pick", sha, later, "--dry-run", "--json").target
    assert target["differences"][0]["commits"] == [cause]


@pytest.fixture
def library(project, monkeypatch):
    toy.start_quickly(monkeypatch)
    project.fork(
        toy.SKELETON | toy.op("twice") | {"csrc/mlu/twice.mlu": "void twice_mlu() { a(1); }\n"}
    )
    toy.search_briefly(project)
    return project


@pytest.mark.slow
def test_identical_code_is_never_passed_and_is_ready_only_if_the_config_accepts_it(library):
    sha = library.commit("Change", {"csrc/mlu/twice.mlu": "void twice_mlu() { a(2); }\n"})
    run = library.backport("pick", sha, "--no-push")
    assert "Needs review" in run.out and "`parity.accept-identical` would help" in run.out
    assert "same device code as master; not run here (required)" in run.out
    library.write({".backport.toml": toy.BRIEF_SEARCH + "accept-identical = true\n"})
    target = library.backport("pick", sha, "--no-push", "--json").target
    assert (target["mergeable"], target["identical"]) == (True, {"mlu": True})
    assert toy.rows(target)["twice", "mlu"]["result"] == "unavailable"


@pytest.mark.slow
def test_a_change_to_comments_alone_requires_no_device(library):
    sha = library.commit("Explain", {"csrc/mlu/twice.mlu": "// Why.\nvoid twice_mlu() { a(1); }\n"})
    target = library.backport("pick", sha, "--no-push", "--json").target
    assert (target["mergeable"], target["needs"], target["identical"]) == (True, "build", {})
    assert target["builds"][0]["result"] == "built"

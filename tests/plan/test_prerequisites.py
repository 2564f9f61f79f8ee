import pytest

from backport.plan import prerequisites
from tests.plan.texts import ids, numbered, picked


@pytest.fixture(autouse=True)
def start(project):
    project.fork(
        {
            "lib/__init__.py": "",
            "lib/a.py": numbered(),
            "lib/flags.py": "ONE = 1\n",
            "docs/a.md": numbered(),
            "csrc/cpu/nms.cpp": "int nms;\n",
            "setup.py": "sources = ['csrc/cpu/*.cpp']\n",
        }
    )


def test_a_chain_on_the_same_lines_without_the_files_other_commits(project, plan):
    first = project.commit("One", {"lib/a.py": numbered(l5="limit = 1")})
    project.commit("Far away", {"lib/a.py": numbered(l5="limit = 1", l25="far = 1")})
    second = project.commit("Two", {"lib/a.py": numbered(l5="limit = 2", l25="far = 1")})
    sha = project.commit("Three", {"lib/a.py": numbered(l5="limit = 3", l25="far = 1")})
    listed = plan(sha)
    assert listed.series.stop and picked(listed) == [sha]
    assert ids(listed.prerequisites) == [first, second]
    assert all("lib/a.py" in c.reason and not c.picked for c in listed.prerequisites)
    added = plan(sha, with_prerequisites=True)
    assert not added.series.stop and picked(added) == [first, second, sha]
    assert all(commit.picked for commit in added.prerequisites)


def test_a_commit_that_only_deleted_lines(project, plan):
    needed = project.commit("Delete", {"lib/a.py": numbered(l5=None)})
    sha = project.commit("Change", {"lib/a.py": numbered(l5=None, l6="limit = 1")})
    assert ids(plan(sha).prerequisites) == [needed]


def test_the_commit_that_adds_a_changed_file(project, plan):
    needed = project.commit("Add", {"lib/b.py": numbered(9)})
    sha = project.commit("Change", {"lib/b.py": numbered(9, l5="limit = 1")})
    assert ids(plan(sha).prerequisites) == [needed]


def test_a_file_that_the_target_moved(project, plan):
    needed = project.commit("One", {"lib/a.py": numbered(l5="limit = 1")})
    sha = project.commit("Two", {"lib/a.py": numbered(l5="limit = 2")})
    project.commit("Move", {"lib/a.py": None, "lib/moved.py": numbered()}, on="2.x")
    assert ids(plan(sha).prerequisites) == [needed]


@pytest.mark.parametrize(
    ("provider", "user", "word"),
    [
        (
            {"csrc/helper.h": "int help();\n"},
            {"csrc/cpu/x.cpp": '#include "helper.h"\n'},
            "includes",
        ),
        ({"lib/tools.py": "def f(): ...\n"}, {"lib/b.py": "from lib.tools import f\n"}, "imports"),
        ({"lib/flags.py": "ONE = 1\nTWO = 2\n"}, {"lib/b.py": "from .flags import TWO\n"}, "`TWO`"),
        (
            {"lib/a.py": numbered(l1="import os")},
            {"lib/a.py": numbered(l1="import os", l25="here = os.getcwd()")},
            "`os`",
        ),
        (
            {"setup.py": "sources = ['csrc/cpu/*.cpp']\nsources += ['csrc/npu/*.cpp']\n"},
            {"csrc/npu/nms.cpp": "int nms;\n"},
            "build",
        ),
    ],
)
def test_what_a_clean_pick_uses(project, plan, provider, user, word):
    needed = project.commit("Provide", provider)
    project.commit("Unrelated", {"lib/unrelated.py": "import os\nTWO = 3\n"})
    sha = project.commit("Use", user)
    listed = plan(sha)
    assert listed.findings and ids(listed.prerequisites) == [needed]
    assert word in listed.prerequisites[0].reason
    assert not plan(sha, with_prerequisites=True).findings


def test_a_name_that_one_commit_defines_and_another_exports(project, plan):
    defines = project.commit("Define", {"lib/flags.py": "ONE = 1\nTWO = 2\n"})
    exports = project.commit("Export", {"lib/__init__.py": "from .flags import TWO\n"})
    sha = project.commit("Use", {"lib/b.py": "from lib import TWO\n"})
    assert ids(plan(sha).prerequisites) == [defines, exports]


def test_the_commit_that_stopped_using_what_the_pick_removes(project, plan):
    project.fork({"lib/b.py": "from lib.flags import ONE\n"})
    needed = project.commit("Stop using it", {"lib/b.py": "\n"})
    sha = project.commit("Remove it", {"lib/flags.py": "\n"})
    assert ids(plan(sha).prerequisites) == [needed]


def test_checks_are_followed_past_a_conflict_and_docs_come_last(project, plan):
    docs = project.commit("Docs", {"docs/a.md": numbered(l5="one")})
    header = project.commit("Header", {"csrc/helper.h": "int help();\n"})
    files = {"docs/a.md": numbered(l5="two"), "csrc/cpu/x.cpp": '#include "helper.h"\n'}
    result = plan(project.commit("Use", files))
    assert [(c.sha, c.docs_only) for c in result.prerequisites] == [(header, False), (docs, True)]


def test_a_prerequisite_brings_its_own(project, plan):
    inner = project.commit("Inner", {"lib/flags.py": "ONE = 10\n"})
    files = {"lib/flags.py": "ONE = 100\n", "lib/a.py": numbered(l5="limit = 1")}
    outer = project.commit("Outer", files)
    sha = project.commit("Change", {"lib/a.py": numbered(l5="limit = 2")})
    assert picked(plan(sha, with_prerequisites=True)) == [inner, outer, sha]


def test_nothing_is_offered_where_the_target_made_its_own_change(project, plan):
    project.commit("One", {"lib/a.py": numbered(l5="limit = 1")})
    sha = project.commit("Two", {"lib/a.py": numbered(l5="limit = 2")})
    project.commit("Ours", {"lib/a.py": numbered(l5="limit = 9")}, on="2.x")
    result = plan(sha, with_prerequisites=True)
    assert result.series.stop and not result.prerequisites and picked(result) == [sha]


def test_a_ported_commit_is_not_offered_again(project, plan):
    project.commit("One", {"lib/a.py": numbered(l5="limit = 1")})
    needed = project.commit("Two", {"lib/a.py": numbered(l5="limit = 2")})
    sha = project.commit("Three", {"lib/a.py": numbered(l5="limit = 3")})
    project.commit("One", {"lib/a.py": numbered(l5="limit = 1")}, on="2.x")
    assert ids(plan(sha).prerequisites) == [needed]


@pytest.mark.parametrize(
    ("bounds", "words"),
    [
        ({"MAX_PER_FILE": 2}, "gave up on lib/a.py"),
        ({"BASE_MERGES": 2, "REPEATS": 0}, "limit of 2 trial merges"),
    ],
)
def test_a_search_says_when_it_hits_a_bound(project, plan, monkeypatch, bounds, words):
    for name, value in bounds.items():
        monkeypatch.setattr(prerequisites, name, value)
    shas = [project.commit("Raise", {"lib/a.py": numbered(l5=f"limit = {n}")}) for n in range(5)]
    result = plan(shas[-1])
    assert result.series.stop and any(words in gap.text for gap in result.gaps)


def test_large_code_is_checked_past_a_conflict_only_when_asked(project, plan, monkeypatch):
    monkeypatch.setattr(prerequisites, "CHECKED_BYTES", 10)
    docs = project.commit("Docs", {"docs/a.md": numbered(l5="one")})
    header = project.commit("Header", {"csrc/helper.h": "int help();\n"})
    files = {"docs/a.md": numbered(l5="two"), "csrc/cpu/x.cpp": '#include "helper.h"\n'}
    sha = project.commit("Use", files)
    result = plan(sha)
    assert ids(result.prerequisites) == [docs]
    assert any("code to check" in gap.text for gap in result.gaps)
    assert ids(plan(sha, with_prerequisites=True).prerequisites) == [header, docs]


NODE = (
    "def connect(\n    host,\n):\n    return host\n\n\n"
    "class Node:\n    def __init__(self):\n        self.a = 1\n"
)


@pytest.mark.parametrize(
    ("needed", "use"),
    [
        ({"lib/node.py": NODE + "        self.backup = 2\n"}, "Node().backup"),
        ({"lib/node.py": NODE.replace("host,", "host,\n    wait,")}, "connect(1, 2)"),
        ({"lib/data/t.json": "1\n"}, 'open("lib/data/t.json")'),
    ],
)
def test_an_attribute_argument_or_file_of_the_source_only_has_its_commit(project, needed, use):
    user = "from lib.node import Node, connect\n\nx = {}\n"
    project.fork({"lib/__init__.py": "", "lib/node.py": NODE, "lib/use.py": user.format(1)})
    first = project.commit("Add", needed)
    sha = project.commit("Use", {"lib/use.py": user.format(use)})
    target = project.backport("pick", sha, "--dry-run", "--json").target
    assert (target["status"], [each["sha"] for each in target["prerequisites"]]) == (
        "failed",
        [first],
    )

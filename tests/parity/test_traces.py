"""What the tests were seen to run decides: on the source, and on the backport."""

import pytest

from backport.parity.choice import SHORT_SUITE
from tests.parity import toy

pytestmark = pytest.mark.slow

SCALE = "from lib import helpers\n\n\ndef scale(x):\n    return helpers.clean(x) * {}\n"
TEST = "import torch\n\nimport lib\n\n\ndef test_it():\n    assert len(lib.run(torch.rand(3)))\n"
INIT = """\
from lib import ops

TABLE = {"scale": ops.scale}


def run(x):
    return TABLE["scale"](x)
"""
FILES = {
    "lib/__init__.py": INIT,
    "lib/helpers.py": "def clean(x):\n    return x.abs()\n",
    "lib/ops.py": SCALE.format(2),
    "tests/test_run.py": TEST,
}
FIX = {"lib/ops.py": SCALE.format(3)}


@pytest.fixture
def pick(project, monkeypatch):
    toy.start_quickly(monkeypatch)
    toy.search_briefly(project)

    def run(*, both=None, release=None, main=None, change=FIX, config=""):
        project.write({".backport.toml": toy.BRIEF_SEARCH + config})
        project.fork(FILES | (both or {}))
        if release:
            project.commit("Only for the release", release, on="2.x")
        if main:
            project.commit("Only for master", main)
        return project.backport("pick", project.commit("Fix", change), "--no-push", "--json").target

    return run


def test_a_fix_that_the_release_branch_bypasses_is_not_mergeable(pick):
    override = INIT + '\n\nTABLE["scale"] = lambda x: x.abs() * 2\n'
    target = pick(release={"lib/__init__.py": override})
    assert "fix-not-reached" in [gap["code"] for gap in target["gaps"]] and not target["mergeable"]


def test_code_that_only_a_patch_reaches_is_compared(pick):
    patch = (
        "from lib import helpers\n\n\ndef quick(x):\n    if x.numel() == 98765:\n"
        "        return x * {}\n    return x.abs()\n\n\nsetattr(helpers, 'cl' + 'ean', quick)\n"
    )
    both = {"lib/patch.py": patch.format(1), "lib/__init__.py": "import lib.patch\n" + INIT}
    target = pick(both=both, release={"lib/patch.py": patch.replace("* {}", "/ 7")})
    (found,) = target["differences"]
    assert (found["name"], found["test"]) == ("quick", "tests/test_run.py::test_it")
    assert not found["cleared"] and not target["mergeable"]


def test_a_difference_whose_lines_all_ran_and_agreed_is_cleared(pick):
    target = pick(main={"lib/helpers.py": "def clean(x):\n    y = x.abs()\n    return y + 0\n"})
    assert [each["cleared"] for each in target["differences"]] == [True]
    assert target["mergeable"]


@pytest.mark.parametrize("is_tested", [False, True])
def test_a_caller_that_only_the_release_branch_has_must_run(pick, is_tested):
    old = "from lib.ops import scale\n\n\ndef first(x):\n    return scale(x[:1]).shape\n"
    test = TEST.replace("import lib", "import lib.old").replace("lib.run", "lib.old.first")
    target = pick(release={"lib/old.py": old} | ({"tests/test_old.py": test} if is_tested else {}))
    assert [part["name"] for part in target["parts"] if part["calls"]] == ["first"]
    assert target["mergeable"] == is_tested


def test_the_picks_own_test_counts_where_no_call_is_recorded(pick):
    name = "def name_of(text):\n    return text{}\n"
    test = "from lib.names import name_of\n\n\ndef test_it():\n    assert name_of('A') == 'a'\n"
    change = {"lib/names.py": name.format(".lower()"), "tests/test_names.py": test}
    target = pick(both={"lib/names.py": name.format("")}, change=change)
    proofs = [(test["id"], test["proves"]) for test in target["tests"] if test["proves"]]
    assert proofs == [("tests/test_names.py::test_it", ["lib/names.py:name_of"])]
    assert target["mergeable"]


def test_a_long_suite_is_searched_for_a_test_that_names_nothing(pick, project):
    hidden = TEST.replace("lib.run", "getattr(lib, 'r' + 'un')")
    idle = "".join(f"def test_{number}():\n    pass\n" for number in range(SHORT_SUITE))
    target = pick(both={"tests/test_run.py": hidden, "tests/test_z.py": idle})
    assert target["mergeable"] and target["tests_left_out"] == ["tests/test_z.py"]
    later = project.commit("Fix again", {"lib/helpers.py": "def clean(x):\n    return abs(x)\n"})
    planned = project.backport("pick", later, "--dry-run", "--json").target["planned_tests"]
    assert planned == ["tests/test_run.py"]


def test_the_search_does_not_spend_its_time_on_tests_that_have_run(pick):
    hidden = TEST.replace("lib.run", "getattr(lib, 'r' + 'un')")
    named = "def test_first():\n    __import__('time').sleep(5)\n    assert 'scale'\n"
    idle = "".join(f"def test_{number}():\n    pass\n" for number in range(SHORT_SUITE))
    target = pick(both={"tests/test_run.py": named + hidden + idle}, config="search-time = 4\n")
    assert target["mergeable"]


def test_a_module_that_the_release_does_not_package_is_noticed(pick):
    setup = "from setuptools import setup\n\nsetup(name='lib', packages={})\n"
    extra = {"lib/extra/__init__.py": "def three():\n    return 3\n"}
    uses = "from lib.extra import three\n" + SCALE.format("three()")
    target = pick(
        both={"setup.py": setup.format(["lib"])},
        main={"setup.py": setup.format(["lib", "lib.extra"])},
        change=extra | {"lib/ops.py": uses},
    )
    assert target["codes"] == ["not-shipped"] and "lib/extra/__init__.py" in target["reasons"][0]


def test_the_projects_own_checks_count_like_tests(pick):
    checks = {"new": "! grep -q '[*] 3' lib/ops.py", "old": "false", "fine": "true", "gone": "gone"}
    config = "".join(f'[[checks]]\nname = "{n}"\ncommand = "{c}"\n' for n, c in checks.items())
    target = pick(config=config)
    outcomes = [test["outcome"] for test in target["tests"] if test["id"].startswith("check: ")]
    assert outcomes == ["failed", "failed-before", "passed", "failed-before"]
    assert target["status"] == "failed"
    assert [gap["code"] for gap in target["gaps"]] == ["check-not-run"]


def test_an_old_failure_in_a_changed_file_and_addopts_are_no_reason(pick):
    failing = TEST + "\n\ndef test_old():\n    assert False\n"
    settings = "[pytest]\naddopts = -p xdist -n 2 -x --capture=fd\n"
    target = pick(
        both={"tests/test_run.py": failing, "pytest.ini": settings},
        change=FIX | {"tests/test_run.py": failing + "\n\ndef test_new():\n    assert lib\n"},
    )
    assert target["mergeable"] and len(target["tests"]) == 3


def test_drift_in_a_function_that_only_shares_the_file_is_no_reason(pick):
    other = "\n\ndef shift(x):\n    return x + {}\n"
    start = "# A line\n" * 8
    test = TEST.replace("lib.run", "lib.ops.shift")
    target = pick(
        both={"lib/ops.py": SCALE.format(2) + start + other.format(1), "tests/test_shift.py": test},
        main={"lib/ops.py": SCALE.format(2) + start + other.format(5)},
        change={"lib/ops.py": SCALE.format(3) + start + other.format(5)},
    )
    assert target["mergeable"], target["reasons"]


def test_evidence_does_not_outlive_a_change_to_an_editable_package(
    pick, project, tmp_path, monkeypatch
):
    (site := tmp_path / "site").mkdir()
    (site / "neighbour.py").write_text("A = 1\n")
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    pick()

    def is_cached():
        target = project.backport("pick", "master", "--no-push", "--json").target
        return target["evidence"][0]["cached"]

    assert is_cached()
    (site / "neighbour.py").write_text("A = 22\n")
    assert not is_cached()


@pytest.mark.parametrize(("name", "must_run"), [("times", False), ("_times", True)])
def test_an_alias_follows_only_a_public_function(project, name, must_run):
    text = f"def {name}(x):\n    return x * {{}}\n"
    project.fork(FILES | {"lib/times.py": text.format(2)})
    alias = f"from lib.times import {name}\n\n\ndef old(x):\n    return {name}(x)\n"
    project.commit("Keep the old name", {"lib/old.py": alias}, on="2.x")
    sha = project.commit("Fix", {"lib/times.py": text.format(3)})
    parts = project.backport("pick", sha, "--dry-run", "--json").target["parts"]
    assert any(part["calls"] for part in parts) == must_run


def test_a_table_that_an_import_reads_counts_for_the_picks_test(pick):
    reader = (
        "from pathlib import Path\n\nSIZE = int(Path(__file__).with_name('size.dat').read_text())\n"
    )
    test = "from lib.table import SIZE\n\n\ndef test_it():\n    assert SIZE == 3\n"
    target = pick(
        both={"lib/table.py": reader, "lib/size.dat": "2\n"},
        change={"lib/size.dat": "3\n", "tests/test_size.py": test},
    )
    assert target["mergeable"], target["reasons"]


@pytest.mark.parametrize(
    ("before", "after", "release"),
    [
        (
            "class Base:\n    def reset(self):\n        return 1\n",
            "class Base:\n    def reset(self):\n        return 2\n",
            "from lib.core import Base\nclass Own(Base):\n    def reset(self):\n        return 1\n",
        ),
        ("def old(x):\n    return x\n", "def new(x):\n    return x\n", "LAZY = ['lib.core:old']\n"),
        (
            "@op('lib::top')\ndef top(x):\n    return x.int()\n",
            "@op('lib::top')\ndef top(x):\n    return x.long()\n",
            "@fake('lib::top')\ndef shape(x):\n    return x.int()\n",
        ),
    ],
    ids=["override", "name in a table", "fake kernel"],
)
def test_release_code_that_is_tied_to_the_change_by_name_must_run(project, before, after, release):
    project.fork(FILES | {"lib/core.py": before})
    project.commit("Only for the release", {"lib/own.py": release}, on="2.x")
    sha = project.commit("Fix", {"lib/core.py": after})
    parts = project.backport("pick", sha, "--dry-run", "--json").target["parts"]
    assert [part["path"] for part in parts if part["calls"]] == ["lib/own.py"]


def test_another_value_in_the_same_place_is_never_cleared(pick):
    padded = "def clean(x):\n    return x.abs() + sum([{}] * (len(x) - len(x)))\n"
    target = pick(
        both={"lib/helpers.py": padded.format(7)}, main={"lib/helpers.py": padded.format(-1)}
    )
    assert target["codes"] == ["code-differs"]


def test_a_backport_that_moves_the_random_generator_fails(pick):
    draws = "import torch\n\n\ndef clean(x):\n    torch.manual_seed(5)\n    return x.abs()\n"
    uses = SCALE.format(3)
    plain = "def scale(x):\n    return x.abs() * 2\n"
    target = pick(
        both={"lib/ops.py": plain}, release={"lib/helpers.py": draws}, change={"lib/ops.py": uses}
    )
    assert target["status"] == "failed"
    assert any("random generator" in row["detail"] for row in target["ops"])

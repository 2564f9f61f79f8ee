"""Which tests a run starts with."""

import pytest

from backport.config import Config
from backport.parity.choice import LONG_FILE, MOST_FILES, SHORT_SUITE, Wishes
from backport.parity.scope import Scope
from backport.parity.test_map import MappedFile
from tests.parity import toy


def many(count):
    return "".join(f"def test_{number}():\n    pass\n" for number in range(count))


FILES = {
    **toy.op("other"),
    "toy/model.py": "from toy.ops.twice import twice\n\n\ndef model(x):\n    return twice(x)\n",
    "toy/util.py": "def helper():\n    return 1\n",
    "tests/test_model.py": "from toy.model import model\n",
    "tests/unit/conftest.py": "",
    "tests/unit/test_misc.py": "def test_it():\n    from toy.util import helper\n",
}
LONG = {"tests/test_long.py": many(SHORT_SUITE)}
HELPER = {"toy/util.py": "def helper():\n    return 2\n"}


@pytest.fixture
def choose(library):
    with library.open() as repo:

        def choice(files, change, **wishes):
            before, after = library.commit("More", FILES | files), library.commit("Change", change)
            return Scope.of(repo, [(before, after)], after, Config(), Wishes(**wishes)).choice

        yield choice


def names(paths):
    return " ".join(sorted(path.rpartition("test_")[2][:-3] for path in paths))


def test_a_short_suite_runs_whole_and_the_covering_tests_come_first(choose):
    choice = choose({}, HELPER)
    assert names(choice.files) == "misc model other twice"
    assert choice.files[0] == "tests/unit/test_misc.py" and not choice.left_out


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (toy.kernel("twice", "y[i] = 0;"), "twice"),
        (toy.wrapper("twice", "return x"), "model twice"),
        (HELPER, "misc"),
        ({"tests/unit/conftest.py": "B = 1\n"}, "misc"),
        ({"tests/test_model.py": "B = 1\n"}, "model"),
        ({"README.md": "More\n"}, ""),
    ],
)
def test_a_long_suite_starts_with_the_tests_that_name_the_change(choose, change, expected):
    choice = choose(LONG, change)
    assert set(expected.split()) <= set(names(choice.files).split()) <= {*expected.split(), "model"}
    assert "tests/test_long.py" in choice.left_out


def test_all_tests_can_be_asked_for(choose):
    assert names(choose(LONG, HELPER, all_tests=True).files) == "long misc model other twice"


def test_of_a_long_file_only_the_tests_that_name_the_change_run(choose):
    text = many(LONG_FILE) + "def test_mine():\n    helper()\n"
    choice = choose(LONG | {"tests/test_mixed.py": text}, HELPER)
    assert choice.narrowed == {"tests/test_mixed.py": ["test_mine"]}
    assert "tests/test_mixed.py" in choice.left_out


def test_the_map_adds_a_test_that_names_nothing(choose):
    ran = MappedFile({"test_3": ["toy/util.py:helper"], "test_4": []}, {}, True, 1)
    choice = choose(LONG, HELPER, known={"tests/test_long.py": ran})
    assert choice.files[0] == "tests/test_long.py"
    assert choice.narrowed == {"tests/test_long.py": ["test_3"]}


def test_a_kernel_that_no_name_leads_from_gets_the_tests_of_its_op(choose):
    text = many(LONG_FILE) + "def test_mine():\n    twice(1)\n"

    def kernel(factor):
        return {"csrc/cpu/twice_kernel.c": f"int far_helper(int x) {{ return {factor} * x; }}\n"}

    choice = choose(LONG | kernel(3) | {"tests/test_mixed.py": text}, kernel(2))
    assert choice.narrowed == {"tests/test_mixed.py": ["test_mine"]}


def test_a_common_word_that_native_code_declares_is_no_hint(choose):
    users = {f"toy/m{number}.py": "A = None\n" for number in range(MOST_FILES)}
    text = "using torch::indexing::None;\nint twice(int x) { return x; }\n"
    files = LONG | users | {"tests/test_none.py": "A = None\n"}
    assert names(choose(files, {"csrc/cpu/twice_kernel.cpp": text}).files) == "model twice"

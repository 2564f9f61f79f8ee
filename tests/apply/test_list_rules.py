import pytest

from tests.apply.histories import History, behind, text, three_way

LONG = "FIRST_DEVICE_IS_AVAILABLE, SECOND_DEVICE_IS_AVAILABLE"


@pytest.mark.parametrize(
    ("base", "target", "source", "merged"),
    [
        pytest.param(
            "from m import a, d\n",
            "from m import a, c, d\n",
            "from m import a, b, d\n",
            "from m import a, b, c, d\n",
            id="sorted",
        ),
        pytest.param(
            "from m import a, b  # noqa\n",
            "from m import a, b, c as d  # noqa\n",
            "from m import a  # noqa\n",
            "from m import a, c as d  # noqa\n",
            id="removal",
        ),
        pytest.param(
            text("from m import (", "    a,", ")"),
            text("from m import (", "    a,", "    c  # ours", ")"),
            text("from m import (", "    a,", "    d,", ")"),
            text("from m import (", "    a,", "    c,  # ours", "    d,", ")"),
            id="one-per-line",
        ),
        pytest.param(
            "from m import A\n",
            f"from m import A, {LONG}\n",
            "from m import A, THIRD_DEVICE\n",
            f"from m import (A, {LONG},\n               THIRD_DEVICE)\n",
            id="wrapped",
        ),
        pytest.param(
            text("import a", "import z"),
            text("import a", "import c", "import z"),
            text("import a", "import b", "import z"),
            text("import a", "import b", "import c", "import z"),
            id="statements",
        ),
        pytest.param(
            text("__all__ = [", '    "a",  # old', '    "b", "c",', "]"),
            text("__all__ = [", '    "a",  # old', '    "b", "c", "t",', "]"),
            text("__all__ = [", '    "a",  # old', '    "c", "s",', "]"),
            text("__all__ = [", '    "a",  # old', '    "c", "s", "t",', "]"),
            id="edited-in-place",
        ),
        pytest.param(
            "__all__ = ('a', 'b', 'c')\n",
            "__all__ = ('a', 'c')\n",
            "__all__ = ('a', 'b')\n",
            "__all__ = ('a',)\n",
            id="tuple-of-one",
        ),
    ],
)
def test_python_names_merge_as_sets(repo, base, target, source, merged):
    picked = three_way(repo, "f.py", base, target, source)
    assert picked["f.py"] == merged
    assert set(picked.fates) == {("adapted", "python-names")}
    assert not picked.review


def test_names_reach_a_file_that_the_target_restructured(repo):
    def guarded(names):
        listed = ", ".join(map(repr, names))
        return text(
            "try:",
            "    import torch",
            "except ImportError:",
            "    __all__ = []",
            "else:",
            f"    from devices import {', '.join(names)}",
            "    from hub import load",
            f"    __all__ = [{listed}, 'load']",
        )

    target = text("from devices import MLU", "", "__all__ = ['MLU']")
    picked = three_way(
        repo, "f.py", guarded(["IPU", "MLU"]), target, guarded(["IPU", "MLU", "NPU"])
    )
    assert picked["f.py"] == text("from devices import MLU, NPU", "", "__all__ = ['MLU', 'NPU']")


def test_a_removed_name_stays_if_the_target_still_uses_it(repo):
    body = text("", "", "x = 1", "y = 2")
    target = "from m import a, b, c\n" + body + "print(b)\n"
    picked = three_way(
        repo, "f.py", "from m import a, b\n" + body, target, "from m import a, d\n" + body
    )
    assert picked["f.py"].startswith("from m import a, b, c, d\n")
    assert "still uses" in picked.hunks[0].reason


def test_an_import_in_a_function_is_not_taken_for_the_modules(repo):
    base = text("def f():", "    from m import a")
    picked = three_way(repo, "f.py", base, "from m import a\n", base.replace(" a", " a, b"))
    assert picked.stop


def test_a_changed_comment_is_not_lost_in_a_merge_of_names(repo):
    sides = "from m import a\n", "from m import a, b\n", "from m import a, c  # type: ignore\n"
    assert three_way(repo, "f.py", *sides).stop


def test_only_the_picks_own_import_comes_and_not_its_unpicked_neighbour(repo):
    sides = text("import a"), text("import a", "import b"), text("import a", "import b", "import c")
    assert behind(repo, "f.py", *sides, "safe", small=True)["f.py"] == text("import a", "import c")


def test_includes_merge_within_their_branch(repo):
    def file(*names):
        return text("#include <a>", "#ifdef CUDA", *(f"#include <{n}>" for n in names), "#endif")

    picked = three_way(repo, "f.cpp", file("k"), file("k", "ours"), file("k", "theirs"))
    assert picked["f.cpp"] == file("k", "ours", "theirs")
    assert picked.fates == [("adapted", "includes")]


def bindings(*names, doc="op"):
    entries = [f'  m.def("{n}", &{n}, "{doc} (x",\n        py::arg("x"));' for n in names]
    return text("PYBIND11_MODULE(ext, m) {", *entries, "}")


def test_bindings_merge_by_name(repo):
    picked = three_way(
        repo, "f.cpp", bindings("nms"), bindings("nms", "ours"), bindings("nms", "roi")
    )
    assert picked["f.cpp"] == bindings("nms", "ours", "roi")
    assert picked.fates == [("adapted", "registrations")]


def test_one_name_bound_in_two_ways_is_a_conflict(repo):
    ours = bindings("nms", "roi").replace("&roi", "&roi_v1")
    assert three_way(repo, "f.cpp", bindings("nms"), ours, bindings("nms", "roi")).stop


def test_registration_macros_merge(repo):
    def file(*devices):
        return text(*(f"REGISTER_DEVICE_IMPL(nms, {d}, nms_{d});" for d in devices))

    picked = three_way(repo, "f.cpp", file("CPU"), file("CPU", "MLU"), file("CPU", "NPU"))
    assert picked["f.cpp"] == file("CPU", "MLU", "NPU")


@pytest.fixture
def moved_registry(repo):
    history = History(repo, {"pkg/__init__.py": "", "pkg/utils.py": "REGISTRY = {}\nlog = 1\n"})
    history.release(
        {
            "pkg/utils.py": "log = 1\n",
            "pkg/old_op.py": "from engine.registry import REGISTRY\n\nREGISTRY[1] = 1\n",
        }
    )
    history.master({"pkg/op.py": "from .utils import REGISTRY, log\n\nREGISTRY[2] = log\n"})
    return history


def test_an_import_is_rewritten_to_where_the_target_gets_the_name(moved_registry):
    picked = moved_registry.pick(resolve="all")
    assert picked["pkg/op.py"].startswith(
        "from .utils import log\nfrom engine.registry import REGISTRY\n\n"
    )
    assert (picked.fates, picked.review) == ([("adapted", "moved-import")], True)


def test_safe_leaves_that_import_and_says_what_would_help(moved_registry):
    picked = moved_registry.pick()
    assert picked.fates == [("landed", None)]
    assert "--resolve all" in picked.series.notes[0]


def test_an_import_is_left_if_the_targets_files_disagree(moved_registry):
    moved_registry.release({"pkg/other.py": "from elsewhere import REGISTRY\n"})
    assert moved_registry.pick(resolve="all").fates == [("landed", None)]

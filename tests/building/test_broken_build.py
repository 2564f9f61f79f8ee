"""A build that fails is the pick's failure only if the pick brought an error."""

import pytest

MAKEFILE = "kernels:\n\tcc -shared -o lib.so csrc/cpu/a.c csrc/cpu/m.c csrc/cpu/z.c\n"
ONE_BY_ONE = "kernels:\n" + "".join(f"\tcc -c csrc/cpu/{name}.c\n" for name in "amz")
NO_TOOLKIT = "kernels:\n\t@echo 'RuntimeError: set CHIP'; false\n"


def code(name, value="1", before=""):
    return {f"csrc/cpu/{name}.c": f"{before}int {name}(void) {{ return {value}; }}\n"}


CASES = {
    "the toolkit is lacking": (NO_TOOLKIT, {}, code("m", "2"), "set CHIP"),
    "an old error moved down": (MAKEFILE, code("m", "old"), code("m", "old", "\n\n"), "old"),
    "a fix uncovers an old error": (
        ONE_BY_ONE,
        code("a", "old") | code("z", "older"),
        code("a", "2"),
        "old",
    ),
    "a macro of the build": (NO_TOOLKIT + "F = -DGAIN=$(G)\n", {}, code("m", "GAIN"), "set CHIP"),
    "a header that we cannot find": (
        NO_TOOLKIT,
        {},
        code("m", "2", "#include <chip.h>\n"),
        "set CHIP",
    ),
}
FAULTS = {
    "the target builds": (MAKEFILE, {}, code("m", "new")),
    "beside an old error": (MAKEFILE, code("a", "old"), code("m", "new")),
    "in the same file": (MAKEFILE, code("m", "old"), code("m", "old + new")),
    "behind an old error": (ONE_BY_ONE, code("a", "old"), code("m", "new")),
    "behind a lacking toolkit": (NO_TOOLKIT, {}, code("m", "new")),
    "in the build's rules": (
        NO_TOOLKIT,
        {},
        {"Makefile": "kernels:\n\t@echo 'Error: new'; false\n"},
    ),
}


def start(project, makefile, files):
    project.fork({"Makefile": makefile} | code("a") | code("m") | code("z") | files)


@pytest.mark.parametrize("case", CASES)
def test_what_fails_without_the_pick_too_needs_review(project, python_with, evaluate, case):
    makefile, before, change, cause = CASES[case]
    start(project, makefile, before)
    verdict, run = evaluate(python_with(), change)
    assert (verdict.status, verdict.mergeable) == ("needs-review", False)
    assert "without this backport either" in run.gaps[0].text and cause in run.gaps[0].text
    assert [(b.side, b.failed_before) for b in run.builds] == [
        ("backport", True),
        ("target", False),
    ]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_new_error_fails(project, python_with, evaluate, fault):
    makefile, before, change = FAULTS[fault]
    start(project, makefile, before)
    verdict, run = evaluate(python_with(), change)
    assert [reason.code for reason in verdict.reasons] == ["build-failed"]
    assert "new" in run.builds[0].detail

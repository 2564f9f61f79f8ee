"""Changed code that did not run has not passed, and a run that stops says why."""

import pytest

from tests.parity import toy

pytestmark = pytest.mark.slow

HELPERS = """\
static inline float used(float x) {{
  return {0} * x;
}}

static inline float rare(float x) {{
  return {0} + x;
}}

static inline void hint(const float* x) {{
  __builtin_prefetch(x + {0});
}}

static inline float unused(float x) {{
  return {0} - x;
}}
"""
NOISE = """\
static inline float rare(float x) {{
  static unsigned calls;
  return {0} * x + ++calls * 2654435761u;
}}
"""
# As from C++, the op is called past `torch.ops`, and its kernel past the extension's attribute.
HIDDEN_BACKWARD = """
def kernel(x, run=_C.twice_backward.__wrapped__):
    y = torch.empty(x.shape)
    run(x.contiguous(), y)
    {}
    return y


library = torch.library.Library("toy", "DEF")
library.define("twice_backward(Tensor x) -> Tensor")
library.impl("twice_backward", kernel, "CPU")


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = torch.empty(x.shape)
        _C.twice(x.contiguous(), y)
        return y

    @staticmethod
    def backward(ctx, grad):
        return torch.ops.toy.twice_backward.default._op(grad)
"""
SLOW_COMPILER = """
    compiler = tmp_path / "c++"
    compiler.write_text("#!/bin/sh\\nsleep 4\\n")
    compiler.chmod(0o755)
    __import__("subprocess").run([compiler], check=True)
"""


def pick(project, sha):
    project.write({".backport.toml": "[parity]\nbudget = 0\ntimeout = 3\n"})
    return project.backport("pick", sha, "--no-push", "--json").target


def test_each_changed_function_file_and_dtype_must_have_run(library):
    def files(factor):
        kernel = toy.kernel("twice", "hint(x); y[i] = n == 98765 ? rare(x[i]) : used(x[i]);")
        ((path, text),) = kernel.items()
        return {
            path: f'#include "sums.h"\n{text}',
            "csrc/sums.h": HELPERS.format(factor),
            "other/cpu/twice.c": f"int twice(int x) {{ return {factor} * x; }}\n",
        }

    library.fork(files(3))
    half = toy.wrapper("twice", "assert x.dtype != torch.float16\n    " + toy.CALL)
    target = pick(library, library.commit("Fix the factor", files(2) | half))
    pairs = zip(target["codes"], target["reasons"], strict=True)
    assert sorted(text for code, text in pairs if code == "code-not-run") == [
        "No build compiled other/cpu/twice.c.",
        "No compared call runs the changed lines of rare in csrc/sums.h.",
        "The build made no code for the changed lines of unused in csrc/sums.h.",
        "The change to toy/ops/twice.py names float16, but no call was compared in float16.",
    ]
    assert "csrc/sums.h:used" in target["reached"]
    assert toy.rows(target)["twice", "cpu"]["result"] == "not-exercised"


def test_lines_do_not_count_in_a_call_whose_results_vary(library):
    def files(factor):
        statement = "y[i] = n == 77 ? rare(x[i]) : 2 * x[i];"
        ((path, text),) = toy.kernel("twice", statement).items()
        return {path: f'#include "noise.h"\n{text}', "csrc/noise.h": NOISE.format(factor)}

    library.fork(files(3) | toy.checks("twice", "NAME(torch.randn(3, 4)), NAME(torch.randn(77))"))
    target = pick(library, library.commit("Fix the factor", files(2)))
    assert "No compared call runs the changed lines of rare in csrc/noise.h." in target["reasons"]


def row_of_changed_backward(library, code):
    library.fork(
        toy.kernel("twice_backward", "y[i] = 3 * x[i];")
        | toy.wrapper("twice", "return Twice.apply(x)", code)
        | toy.checks("twice", "NAME(torch.randn(3, 4, requires_grad=True)).sum()")
    )
    target = pick(library, library.commit("Fix the gradient", toy.kernel("twice_backward")))
    return toy.rows(target)["twice", "cpu"]


@pytest.mark.parametrize(("backward", "result"), [("", "passed"), ("1 / 0", "not-exercised")])
def test_a_backward_op_that_python_does_not_call_is_seen(library, backward, result):
    row = row_of_changed_backward(library, HIDDEN_BACKWARD.format(backward))
    assert row["result"] == result, row["detail"]


def test_an_op_whose_error_python_hides_is_not_reached(library):
    direct = "return torch.ops.toy.twice_backward.default._op(grad)"
    with_fallback = (
        'with __import__("contextlib").suppress(ZeroDivisionError):\n'
        "            return torch.ops.toy.twice_backward(grad)\n"
        "        return 2 * grad"
    )
    code = HIDDEN_BACKWARD.format("1 / 0").replace(direct, with_fallback)
    assert row_of_changed_backward(library, code)["result"] == "not-exercised"


def test_a_conftest_that_does_not_load_gives_its_cause(library):
    library.fork({"tests/conftest.py": "def load():\n    raise KeyError('CHIP')\n\n\nload()\n"})
    target = pick(library, library.commit("Add", toy.kernel("twice", "y[i] = x[i] + x[i];")))
    assert target["status"] == "needs-review"
    assert "KeyError: 'CHIP'" in target["reasons"][0]


def test_a_compiler_that_a_test_starts_has_the_builds_time_and_benchmarks_do_not_run(library):
    more = f"\n\ndef test_jit(tmp_path):{SLOW_COMPILER}\n\ndef test_speed(benchmark):\n    pass\n"
    target = pick(library, library.commit("Test more", toy.checks("twice", more=more)))
    assert [test["outcome"] for test in target["tests"]] == ["passed", "no-op-called"]

"""What counts as the same result."""

import importlib

import pytest

pytestmark = pytest.mark.slow
NAN, INF = float("nan"), float("inf")


@pytest.fixture(scope="module")
def compare():
    return importlib.import_module("backport.parity.probe.compare")


def outcome(values, dtype="float32"):
    import torch

    leaves = {"result": torch.tensor(values, dtype=getattr(torch, dtype))}
    return {"error": None, "message": "", "kernels": [], "unchanged": [], "leaves": leaves}


def agrees(compare, runs, got, dtype="float32", overrides=None):
    comparer = compare.Comparer(overrides or {})
    *repeats, refilled = (outcome(run, dtype) for run in runs)
    return not comparer.differences(comparer.learn(repeats, refilled), outcome(got, dtype))


@pytest.mark.parametrize(
    ("dtype", "want", "got", "same"),
    [
        ("float32", [1, 2], [1.00001, 2], True),
        ("float32", [1, 2], [1.001, 2], False),
        ("float16", [1, 2], [1.001, 2], True),
        ("float64", [1, 2], [1.0000001, 2], False),
        ("float32", [1e-4, 2e-4], [1.01e-4, 2e-4], False),
        ("float32", [1e9, 1, 1], [1e9, 1.01, 1], False),
        ("float32", [NAN, INF, 1], [NAN, INF, 1], True),
        ("float32", [NAN, 1], [0, 1], False),
        ("float32", [INF, 1], [-INF, 1], False),
        ("float32", [INF, 1], [3e38, 1], False),
        ("int64", [2**60], [2**60 + 1], False),
        ("int64", [1, 2], [2, 1], False),
        ("bool", [True], [False], False),
        ("float32", [], [], True),
    ],
)
def test_tolerance_by_dtype(compare, dtype, want, got, same):
    assert agrees(compare, [want] * 3, got, dtype) == same


def test_the_config_overrides_a_tolerance(compare):
    assert agrees(compare, [[1, 2]] * 3, [1.001, 2], overrides={"float32": (1e-2, 0)})


def test_noise_widens_the_tolerance_but_excuses_no_more(compare):
    runs = [[1, 2], [1.001, 2], [1, 2]]
    assert agrees(compare, runs, [1, 2.002])
    assert not agrees(compare, runs, [1, 2.1])


def test_only_unwritten_elements_are_ignored(compare):
    runs = [[1, 1, 1e36], [1, 1, 1e36], [1, 1, -1e6]]
    assert agrees(compare, runs, [1, 1, 5])
    assert not agrees(compare, runs, [1, 2, 1e36])


def test_indices_that_come_in_any_order_are_compared_as_a_set(compare):
    runs = [[1, 2, 3], [3, 1, 2], [1, 3, 2]]
    assert agrees(compare, runs, [2, 3, 1], "int64")
    assert not agrees(compare, runs, [2, 3, 4], "int64")


@pytest.mark.parametrize("source_is_wide", [True, False])
def test_a_launch_may_differ_only_by_the_rounding_of_the_dtype_that_computed_it(
    compare, source_is_wide
):
    import torch

    def sent(x, is_wide):
        value = x.float().softmax(0) if is_wide else x.softmax(0).float()
        launches = {"operators": ["Loss"], "sent": ["input"]}
        return outcome([]) | {"leaves": {"input": value}, "launches": launches}

    x, comparer = torch.linspace(-2, 2, 9).half(), compare.Comparer({})
    expected = comparer.learn([sent(x, source_is_wide)], sent(x, source_is_wide))
    nearby = [sent(x * (1 + 2**-10), source_is_wide)]
    expected = comparer.with_rounding(expected, nearby, [x])
    assert bool(comparer.differences(expected, sent(x, not source_is_wide))) == source_is_wide

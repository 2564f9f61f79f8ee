"""The table of variations, in this process."""

import gc
import importlib
import itertools
import sys

import pytest

from backport.parity.probe.protocol import Call, Signature

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def torch():
    return importlib.import_module("torch")


@pytest.fixture
def frozen(torch):
    """As in the probe. Each collection would otherwise walk all that other tests have loaded."""
    gc.freeze()
    yield
    gc.unfreeze()


def probe(name):
    return importlib.import_module(f"backport.parity.probe.{name}")


def subject(torch):
    torch.manual_seed(0)
    args = (torch.randn(3, 3), torch.randn(3, 3), torch.tensor([2, 0]), 0.5, "sum")
    names = ["x", "y", "index", "scale", "mode", "out"]
    signatures = Signature(names, {"out": None}), Signature()
    call = Call("1", "function", "ops", "op", "cpu", "", 0, 5, *signatures, True, [], "")
    inputs = {"args": args, "kwargs": {}}
    return probe("subject").Subject(call, inputs, numbers=[5.0], words=["sum", "mean"])


def op(x, y, index, scale, mode, out=None):
    return getattr(x[index] * y[index] * scale, mode)(), x.exp()


def test_every_variation_can_be_made_and_repeats(torch):
    variations, literals = probe("variations"), probe("literals")
    options = variations.options_of(subject(torch), of_release=False)
    for option in options:
        if len(option.steps) == 1 and option.steps[0][0] != "long":
            first, again = (variations.vary(subject(torch), option.steps) for _ in "12")
            assert literals.source_of(first) == literals.source_of(again), option
    for_other_calls = {"float32", "device", "saved weights", "pickled", "meta", "copy"}
    unused = variations.VARIATIONS.keys() - {option.steps[0][0] for option in options}
    assert unused == for_other_calls | {
        "all odd",
        "large indices",
        "cut",
        "cut down",
        "round",
        "nudge",
    }


def test_every_even_size_can_be_made_odd_at_once(torch):
    given = subject(torch)
    given.inputs = {"args": (torch.rand(2, 3, 4), torch.rand(2)), "kwargs": {}}
    options = probe("variations").options_of(given, of_release=False)
    [steps] = [each.steps for each in options if each.steps[0][0] == "all odd"]
    varied = probe("variations").vary(given, steps)["args"]
    assert [tensor.shape for tensor in varied] == [(3, 3, 5), (3,)]


def test_every_context_can_call_a_plain_function(torch, frozen):
    variations, execute = probe("variations"), probe("execute")
    settings = execute._global_settings()
    for option in variations.options_of(subject(torch), of_release=False):
        (entry, *more) = variations.entries(option.steps)
        if entry.context and not more:
            inputs = subject(torch).inputs
            inputs = execute.requiring_gradients(inputs) if entry.adds_gradients else inputs
            try:
                result = execute._call(op, inputs, option.steps)
            finally:
                execute._restore(settings)
            assert probe("values").tensors(result) or result == {
                "keeps memory with each call": False
            }


def test_a_value_is_written_as_source_that_gives_it_back(torch):
    names = {"torch": torch, "inf": float("inf"), "nan": float("nan")}
    values = torch.tensor([[0.1, float("nan"), -float("inf")], [1e-30, 1 / 3, 7]]).double() / 3
    dtypes = (torch.float64, torch.float32, torch.bfloat16, torch.bool)
    views = (lambda t: t, torch.t, lambda t: t[1:, ::2], lambda t: t[:0], lambda t: t[0, 0])
    for dtype, view in itertools.product(dtypes, views):
        tensor = view(values.to(dtype))
        again = eval(probe("literals").source_of(tensor), names)
        torch.testing.assert_close(again, tensor, rtol=0, atol=0, equal_nan=True)
        assert again.stride() == tensor.stride() or not tensor.numel()


def test_a_guarded_kernel_keeps_its_aliases_and_its_writes(torch):
    whole, damaged = torch.zeros(6), []
    left, right = whole[:4], whole[2:]
    with probe("guards").guarded((left, right), 0x7B, damaged):
        left.add_(1)
        right.add_(2)
    assert (whole.tolist(), damaged) == ([1, 1, 3, 3, 2, 2], [])
    assert left.data_ptr() == whole.data_ptr()


def test_a_cache_that_fills_slowly_is_no_leak(frozen):
    kept = []

    def looks_up_a_new_name(x):
        return getattr(x, "".join(["re", "al"]))

    for function, leaks in ((looks_up_a_new_name, False), (lambda x: kept.append([x]), True)):
        sys._clear_type_cache()
        result = probe("contexts").repeatedly(function, (1,), {})
        assert result == {"keeps memory with each call": leaks}

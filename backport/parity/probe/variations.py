"""The table of variations. They are seeded, so every commit derives the same inputs."""

from __future__ import annotations

import contextlib
import itertools
import random
from typing import Any, Callable, Iterator, Sequence

import torch

from . import contexts, protocol, stand_in
from .edges import EDGES, EXTREMES, each_tensor, in_dtype, nudged, with_low_bits, with_noise
from .scalars import SCALARS
from .shapes import SHAPES, channels_last, cuts, resized, strided, with_sizes
from .subject import Option, Subject, Variation
from .values import replaced

Step = Sequence[Any]
"""A key of the table, then its parameters."""

_MOST_OPTIONS = 40
"""Of one entry, for one call."""
_RANDOM_PAIRS = 60


def _if(condition: Callable[[Subject], Any], *option: Any) -> Callable[[Subject], list[Option]]:
    return lambda subject: [option] if condition(subject) else []


def _basic(text: str, condition: Callable[[Subject], Any], change: Any, **more: bool) -> Variation:
    more = {"is_basic": True, "suits_a_peer": True, **more}
    return Variation(_if(condition, text), change and each_tensor(change), None, **more)


def _in_dtype(name: str) -> Variation:
    return _basic(
        f"in {name}",
        lambda s: any(tensor.dtype != getattr(torch, name) for tensor in s.floats().values()),
        lambda tensor, subject: in_dtype(tensor, subject, name),
        suits_a_peer=name == "float32",
    )


def _lacks_gradients(subject: Subject) -> bool:
    wanted = (not (t.requires_grad and subject.call.grad) for t in subject.floats().values())
    return subject.call.kind != "extension" and any(wanted)


def _other_devices(subject: Subject) -> Iterator[Option]:
    # An extension function is often written for one device, and does not check it.
    if subject.call.kind != "extension" and subject.tensors():
        has_doubles = any(tensor.dtype == torch.float64 for tensor in subject.floats().values())
        for device in subject.devices:
            fits = not has_doubles or subject.has_dtype("float64", device)
            if device != subject.call.device and fits:
                yield f"on {device}", device


def _is_differentiable(subject: Subject) -> bool:
    return subject.call.kind != "extension" and bool(subject.floats())


def _is_module(subject: Subject) -> bool:
    return bool(subject.call.kind == "module")


def _context(
    text: str, function: Any, condition: Any = Subject.tensors, *, gradients: bool = True
) -> Variation:
    return Variation(
        _if(condition, text), context=function, adds_gradients=gradients, is_guarded=False
    )


def _single_gradients(subject: Subject) -> Iterator[Option]:
    paths = subject.floats() if _is_differentiable(subject) else {}
    for path in paths if len(paths) > 1 else ():
        yield f"with a gradient for {subject.name(path)} alone", path


def _with_one_gradient(subject: Subject, wanted: str) -> Any:
    inputs = subject.inputs
    for path, tensor in subject.floats().items():
        inputs = replaced(inputs, path, tensor.detach().requires_grad_(path == wanted))
    return inputs


def _restored(how: str) -> Callable[[Subject], Any]:
    return lambda subject: {**subject.inputs, "restore": how}


def _rounded(tensor: torch.Tensor, _: Subject, digits: int) -> torch.Tensor:
    if not tensor.is_floating_point():
        return tensor
    values = tensor.cpu().double().round(decimals=digits).to(tensor)
    return tensor.copy_(values)  # This keeps the strides.


def _never(_: Subject) -> list[Option]:
    return []


def _by_keyword(subject: Subject) -> list[Option]:
    call, given = subject.call, len(subject.inputs["args"])
    has_names = call.kind in ("function", "module") and 0 < given <= len(call.signature.names)
    return [("with its arguments given by keyword",)] if has_names else []


def _with_keywords(subject: Subject) -> Any:
    inputs = subject.inputs
    named = dict(zip(subject.call.signature.names, inputs["args"]))
    return {**inputs, "args": (), "kwargs": {**named, **inputs["kwargs"]}}


VARIATIONS: dict[str, Variation] = {
    "gradients": _basic("with gradients", _lacks_gradients, None),
    "values": _basic("with other values", Subject.floats, with_noise),
    "strided": _basic("with non-contiguous inputs", Subject.tensors, strided, is_layout=True),
    "channels-last": _basic(
        "with channels-last or transposed inputs",
        lambda subject: subject.tensors(lambda tensor: tensor.dim() > 1),
        channels_last,
        is_layout=True,
    ),
    "float64": _basic("in float64", lambda s: s.floats() and s.has_dtype("float64"), with_low_bits),
    **{name: _in_dtype(name) for name in ("float32", "float16", "bfloat16")},
    "device": Variation(
        _other_devices,
        each_tensor(lambda tensor, _, device: tensor.to(device)),
        is_basic=True,
        suits_a_peer=True,
    ),
    "saved weights": Variation(
        _if(lambda s: s.inputs.get("saved"), "with weights that were saved before"),
        _restored("saved"),
        is_basic=True,
        adds_gradients=False,
    ),
    "pickled": Variation(
        _if(lambda s: s.inputs.get("pickled"), "as a module that was pickled before"),
        _restored("pickled"),
        is_basic=True,
        adds_gradients=False,
        release_only=True,
    ),
    **SCALARS,
    **SHAPES,
    **EDGES,
    "threads": Variation(
        lambda s: [(f"with {n} threads", n) for n in (3, 1, 7) if s.call.device == "cpu"],
        context=contexts.with_threads,
    ),
    "concurrent": _context("from several threads at once", contexts.from_several_threads),
    "between": _context("between two other calls", contexts.between_other_calls),
    "edited inputs": _context(
        "again after its inputs were edited", contexts.again_with_edited_inputs, gradients=False
    ),
    "edited result": _context(
        "again after its result was edited",
        contexts.again_after_editing_the_result,
        gradients=False,
    ),
    "keywords": Variation(_by_keyword, _with_keywords),
    "no_grad": _context("under no_grad", contexts.without_gradients),
    "inference": _context("in inference mode", contexts.in_inference_mode, gradients=False),
    "autocast": Variation(
        lambda s: [("under autocast", s.call.device)] if s.floats() else [],
        context=contexts.under_autocast,
    ),
    "default dtype": _context("with float64 as the default dtype", contexts.with_default_dtype),
    "deterministic": _context(
        "with deterministic algorithms", contexts.with_deterministic_algorithms
    ),
    "one gradient": Variation(_single_gradients, _with_one_gradient, adds_gradients=False),
    "second derivatives": _context(
        "for second derivatives", contexts.second_derivatives, _is_differentiable
    ),
    "backward twice": _context(
        "with two backward passes", contexts.backward_twice, _is_differentiable
    ),
    "shared gradient": _context(
        "with a gradient that another op uses too",
        contexts.backward_beside_another_use,
        _is_differentiable,
    ),
    "one result": Variation(
        lambda s: [
            (f"with a gradient from result {n} alone", n) for n in (1, 0) if _is_differentiable(s)
        ],
        context=contexts.backward_of_one_result,
    ),
    "forward derivatives": _context(
        "for forward derivatives", contexts.forward_derivatives, _is_differentiable, gradients=False
    ),
    "vmap": _context("under vmap", contexts.under_vmap, _is_differentiable, gradients=False),
    "meta": _context(
        "on meta tensors",
        contexts.on_meta_tensors,
        lambda s: s.call.kind == "op",
        gradients=False,
    ),
    "copy": _context("as a deep copy", contexts.as_a_copy, _is_module, gradients=False),
    "memory": _context("called many times", contexts.repeatedly),
    "large indices": _context(
        "with large numbers in the operators' integer outputs",
        contexts.with_large_integer_outputs,
        lambda _: stand_in.makes_up_results(),
    ),
    # These only shrink a slow or failing call, or measure its rounding.
    "cut down": Variation(_never, with_sizes),
    "cut": Variation(_never, resized),
    "round": Variation(_never, each_tensor(_rounded)),
    "nudge": Variation(_never, each_tensor(nudged)),
}

# A fault often needs both: work is split between threads, and sums overflow, only in long inputs.
_PAIRS = (
    ("long", "threads"),
    ("odd", "threads"),
    ("long", "float16"),
    ("long", "bfloat16"),
    ("odd", "floats full of ties"),
    ("floats large", "float16"),
    ("floats far from zero", "float64"),
    ("sizes", "argument"),
    ("sizes", "default"),
    ("values", "argument"),
    ("values", "default"),
    # Small whole numbers survive a cast to a narrower dtype.
    ("values", "one dtype"),
    ("large indices", "float16"),
    # A decorator that casts its arguments may forget those that have a keyword.
    ("keywords", "float16"),
)


def vary(subject: Subject, steps: Sequence[Step]) -> Any:
    """Return the inputs as the steps change them."""
    for name, *parameters in steps:
        if change := VARIATIONS[name].change:
            subject.inputs = change(subject, *parameters)
    return subject.inputs


def entries(steps: Sequence[Step]) -> list[Variation]:
    return [VARIATIONS[step[0]] for step in steps]


def options_of(subject: Subject, *, of_release: bool) -> list[protocol.Option]:
    """List the variations of a call. Those with a lower `rank` are more telling."""
    singles: dict[str, list[protocol.Option]] = {}
    for name, entry in VARIATIONS.items():
        if of_release or not entry.release_only:
            with contextlib.suppress(Exception):  # A rare kind of tensor may not allow it.
                found = itertools.islice(entry.options(subject), _MOST_OPTIONS)
                singles[name] = [_option(name, *each) for each in enumerate(found)]
    pairs = [
        _joined(one, other, 1 + rank)
        for first, second in _PAIRS
        for rank, (one, other) in enumerate(
            itertools.product(singles.get(first, [])[:3], singles.get(second, [])[:4])
        )
    ]
    return [*itertools.chain(*singles.values()), *pairs, *_random_pairs(singles)]


def _option(name: str, rank: int, option: Option) -> protocol.Option:
    entry, (description, *parameters) = VARIATIONS[name], option
    # Flags and modes choose whole branches of the code, so they get more of the budget.
    if name in SCALARS:
        rank //= 4
    elif name in SHAPES:
        rank //= 2
    return protocol.Option(
        steps=[[name, *parameters]],
        description=description,
        rank=-1 if entry.is_basic else rank,
        suits_a_peer=entry.suits_a_peer,
        grows=entry.grows,
        is_plain=not entry.context,
        is_extreme=name in EXTREMES,
    )


def _joined(one: protocol.Option, other: protocol.Option, rank: int) -> protocol.Option:
    return protocol.Option(
        steps=one.steps + other.steps,
        description=f"{one.description} and {other.description}",
        rank=rank,
        grows=one.grows or other.grows,
        is_plain=one.is_plain and other.is_plain,
        is_extreme=one.is_extreme or other.is_extreme,
    )


def _random_pairs(singles: dict[str, list[protocol.Option]]) -> Iterator[protocol.Option]:
    """Combine an argument or a size with an edge of the values."""
    chance = random.Random(0)
    firsts = [*SCALARS, *SCALARS, "sizes", "few", "one dimension"]
    arguments = [each for name in firsts for each in singles.get(name, [])]
    edges = [each for name in (*EDGES, "argument") for each in singles.get(name, [])[:3]]
    for number in range(_RANDOM_PAIRS if arguments and edges else 0):
        yield _joined(chance.choice(arguments), chance.choice(edges), 2 + number // 6)


def simpler_steps(subject: Subject) -> list[Step]:
    """List the steps that may make a failing call easier to read, the smallest result first."""
    shapes = [tensor.shape for tensor in subject.tensors().values()]

    def size_after(option: Option) -> float:
        _, old, new, _ = option
        return float(sum(shape.numel() * (new / old) ** shape.count(old) for shape in shapes))

    smaller = [["cut", *option[1:]] for option in sorted(cuts(subject), key=size_after)]
    return [*smaller, ["round", 0], ["round", 1], ["round", 3]]

"""Other values for a call's tensors: noise, other dtypes, and the edges that tests leave out."""

from __future__ import annotations

from typing import Any, Callable, Iterator

import torch

from .subject import Option, Subject, Variation
from .values import leaves, map_tensors, replaced

_ALL = ""
_MOST_NUMBERS = 8
_DTYPES_FOR_ONE_FLOAT = ("float64", "float16", "int64")
_Edit = Callable[[torch.Tensor, Subject], torch.Tensor]


def each_tensor(change: Callable[..., torch.Tensor]) -> Callable[..., Any]:
    """Turn a change of one tensor into a change of all the inputs."""

    def apply(subject: Subject, *parameters: Any) -> Any:
        def one(tensor: torch.Tensor) -> torch.Tensor:
            changed = change(tensor.detach(), subject, *parameters)
            return changed.requires_grad_(tensor.requires_grad)

        return map_tensors(subject.inputs, one)

    return apply


def is_region_list(tensor: torch.Tensor) -> bool:
    """Whether each row is the index of an image, then a box."""
    if tensor.dim() != 2 or tensor.shape[1] not in (5, 6):
        return False
    return bool((tensor[:, 0] == tensor[:, 0].round()).all())


def _uniform(like: torch.Tensor, subject: Subject) -> torch.Tensor:
    return torch.rand(like.shape, generator=subject.generator, dtype=torch.float64)


def with_noise(tensor: torch.Tensor, subject: Subject) -> torch.Tensor:
    if not (tensor.is_floating_point() and tensor.numel()):
        return tensor
    old = tensor.cpu().double()
    if subject.is_kernel and (not old.any() or not old.isfinite().all()):
        return tensor  # Probably an output or a scratch buffer.
    if (old == old.round()).all():
        # Whole numbers may be indices, and must still truncate to themselves.
        new = old + 0.4 * _uniform(old, subject)
    else:
        spread = old.abs().nanmedian()
        # torch draws float32 several times as fast.
        noise = torch.randn((2, *old.shape), generator=subject.generator, dtype=torch.float32)
        noise = noise.double()
        new = old * (1 + 0.2 * noise[0]) + 0.5 * spread * noise[1]
    if is_region_list(old):
        new[:, 0] = old[:, 0]
    return new.to(tensor)


def with_low_bits(tensor: torch.Tensor, subject: Subject) -> torch.Tensor:
    """Return values that float32 cannot hold. Whole numbers stay, since they may be indices."""
    if not tensor.is_floating_point():
        return tensor
    wide = tensor.double()
    if wide.layout != torch.strided:
        return wide
    shrink = 1 - 2**-24 * _uniform(wide, subject)
    return torch.where(wide == wide.round(), wide, wide * shrink.to(wide.device))


def nudged(tensor: torch.Tensor, subject: Subject) -> torch.Tensor:
    """Move each value by about its last bit, which shows how much rounding matters."""
    if not tensor.is_floating_point() or tensor.layout != torch.strided:
        return tensor
    step = 4 * torch.finfo(tensor.dtype).eps * (_uniform(tensor, subject) - 0.5)
    return (tensor.cpu().double() * (1 + step)).to(tensor)


def in_dtype(tensor: torch.Tensor, _: Subject, name: str) -> torch.Tensor:
    return tensor.to(getattr(torch, name)) if tensor.is_floating_point() else tensor


def _edited(subject: Subject, path: str, edit: _Edit) -> Any:
    """Edit the tensor at `path`, or every float tensor. Floats are edited as float64."""
    inputs = subject.inputs
    for where, tensor in ({path: subject.tensors()[path]} if path else subject.floats()).items():
        is_float = tensor.is_floating_point()
        old = tensor.detach().cpu().to(torch.float64 if is_float else torch.int64)
        new = edit(old.clone(), subject)
        if is_float and new.shape == old.shape and is_region_list(old):
            new[:, 0] = old[:, 0]
        inputs = replaced(inputs, where, new.to(tensor).requires_grad_(tensor.requires_grad))
    return inputs


def _sprinkled(value: float) -> _Edit:
    """Put the value in a fifth of the elements, and in one at least."""

    def edit(tensor: torch.Tensor, subject: Subject) -> torch.Tensor:
        chance = _uniform(tensor, subject)
        return tensor.masked_fill((chance < 0.2) | (chance == chance.min()), value)

    return edit


def _in_one_row(value: float) -> _Edit:
    def edit(tensor: torch.Tensor, _: Subject) -> torch.Tensor:
        rows = tensor.reshape(-1, tensor.shape[-1] if tensor.dim() else 1)
        rows[-1] = value
        return rows.reshape(tensor.shape)

    return edit


def _span(tensor: torch.Tensor) -> torch.Tensor:
    finite = torch.nan_to_num(tensor, nan=0, posinf=0, neginf=0)
    return (finite.max() - finite.min()).clamp_min(1)


def _tied(tensor: torch.Tensor, _: Subject) -> torch.Tensor:
    step = _span(tensor) / 2
    return (tensor / step).round() * step


def _repeated_rows(tensor: torch.Tensor, _: Subject) -> torch.Tensor:
    dim = next((dim for dim, size in enumerate(tensor.shape) if size > 1), 0)
    return tensor.index_select(dim, torch.arange(tensor.shape[dim]) // 2 * 2)


_INF = float("inf")
_FLOAT_EDGES: dict[str, _Edit] = {
    "negative": lambda x, _: -x.abs() - 0.25,
    "partly NaN": _sprinkled(float("nan")),
    "large": lambda x, _: x * 128,
    "zero": lambda x, _: x * 0,
    "full of ties": _tied,
    "partly zero": _sprinkled(0),
    "partly infinite": _sprinkled(_INF),
    "partly minus infinity": _sprinkled(-_INF),
    "spread past its range": lambda x, s: x + _span(x) * (_uniform(x, s) - 0.5),
    "just past its range": lambda x, s: x + 3 * (_uniform(x, s) - 0.5),
    "whole numbers": lambda x, _: (x * 2).round(),
    "halfway between whole numbers": lambda x, _: (x * 2).floor() + 0.5,
    "small": lambda x, _: x / 2**12,
    "far from zero": lambda x, _: x + 2**12,
    "all equal": lambda x, _: x * 0 + 1,
    "positive": lambda x, _: x.abs() + 0.25,
    "made of repeated rows": _repeated_rows,
    "reversed": lambda x, _: x.flatten().flip(0).view(x.shape),
    "sorted": lambda x, _: x.flatten().sort().values.view(x.shape),
    "zero in one row": _in_one_row(0),
    "minus infinity in one row": _in_one_row(-_INF),
    "of mixed sizes": lambda x, s: x * 2 ** (24 * _uniform(x, s) - 12).round(),
    "very large": lambda x, _: x * 2.0**17,
    "huge": lambda x, _: x * 2.0**70,
    "tiny": lambda x, _: x / 2.0**80,
}
_INTEGER_EDGES: dict[str, _Edit] = {
    "partly -1": _sprinkled(-1),
    "zero": lambda x, _: x * 0,
    "all its largest value": lambda x, _: x * 0 + x.max(),
    "partly zero": _sprinkled(0),
    "one more": lambda x, _: x + 1,
    "reversed": lambda x, _: x.flatten().flip(0).view(x.shape),
    "sorted": lambda x, _: x.flatten().sort().values.view(x.shape),
    "negative": lambda x, _: -1 - x,
    "large": lambda x, _: x * 101 + 127,
    "too large for float32": lambda x, _: x + 2**24 + 1,
    "too large for int32": lambda x, _: x + 2**32 + 1,
}


def _float_targets(subject: Subject) -> list[tuple[str, str]]:
    paths = [(subject.name(path), path) for path in subject.floats()]
    return [*paths, ("every float input", _ALL)] if len(paths) > 1 else paths


def _float_edge(name: str) -> Variation:
    return Variation(
        lambda s: [(f"with {label} {name}", path) for label, path in _float_targets(s)],
        lambda subject, path: _edited(subject, path, _FLOAT_EDGES[name]),
    )


def _integer_edge(name: str) -> Variation:
    return Variation(
        lambda s: [(f"with {s.name(path)} {name}", path) for path in s.integers()],
        lambda subject, path: _edited(subject, path, _INTEGER_EDGES[name]),
    )


def _boundaries(subject: Subject) -> Iterator[Option]:
    """Yield values that the code may compare elements with: literals, arguments and sizes."""
    given = [leaf for _, leaf in leaves(subject.inputs) if type(leaf) in (int, float)]
    sizes = [edge for size in subject.sizes() for edge in (size - 1, size, -size)]
    for values in zip(
        *([*each, *[None] * _MOST_NUMBERS] for each in (subject.numbers, given, sizes))
    ):
        for value in dict.fromkeys(v for v in values if v is not None and abs(v) < 2**62):
            paths = [*subject.floats(), *(subject.integers() if value == int(value) else ())]
            for path in paths:
                yield f"with {subject.name(path)} partly {value:g}", path, value


def _around_literals(subject: Subject) -> Iterator[Option]:
    for value in subject.numbers[:_MOST_NUMBERS]:
        for label, path in _float_targets(subject) if value else ():
            yield f"with {label} of about the size {value:g}", path, value


def _scaled_to(value: float) -> _Edit:
    return lambda x, s: torch.where(x < 0, -value, value) * 2 ** (4 * _uniform(x, s) - 2)


def _other_dtypes(subject: Subject) -> Iterator[Option]:
    floats = subject.floats()
    for path, tensor in subject.integers().items():
        for name in ("int32", "int64", "uint8", "float32"):
            if tensor.dtype != getattr(torch, name):
                yield f"with {subject.name(path)} in {name}", path, name
    for name in filter(subject.has_dtype, _DTYPES_FOR_ONE_FLOAT):
        for path, tensor in floats.items():
            if tensor.dtype != getattr(torch, name) and (len(floats) > 1 or name == "int64"):
                yield f"with only {subject.name(path)} in {name}", path, name


def _one_in_dtype(subject: Subject, path: str, name: str, and_back: bool = False) -> Any:
    tensor = subject.tensors()[path].detach()
    cast = tensor.to(getattr(torch, name))
    return replaced(subject.inputs, path, cast.to(tensor) if and_back else cast)


EDGES = {
    **{f"floats {name}": _float_edge(name) for name in _FLOAT_EDGES},
    **{f"integers {name}": _integer_edge(name) for name in _INTEGER_EDGES},
    "boundary": Variation(_boundaries, lambda s, path, value: _edited(s, path, _sprinkled(value))),
    "literal size": Variation(_around_literals, lambda s, path, v: _edited(s, path, _scaled_to(v))),
    "one dtype": Variation(_other_dtypes, _one_in_dtype, is_cast=True),
}


EXTREMES = {
    "empty",
    *("floats partly NaN", "floats partly infinite", "floats partly minus infinity"),
    *("floats very large", "floats huge", "floats tiny"),
    *("floats full of ties", "floats all equal", "floats made of repeated rows"),
    *("integers too large for float32", "integers too large for int32"),
}
"""Two sound ways to compute the same thing may differ on these."""

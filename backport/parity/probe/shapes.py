"""Other sizes, ranks and strides for a call's tensors, and arguments that share memory."""

from __future__ import annotations

import itertools
from typing import Any, Callable, Iterable, Iterator

import torch

from .edges import each_tensor, is_region_list, with_noise
from .subject import Option, Subject, Variation
from .values import leaves, replaced

LARGEST_RESIZED = 2**20
"""Elements in one tensor."""
# Lies between the elements of a strided tensor, where a kernel that ignores strides reads it.
_GAP = 1
# A dimension up to this size is often the width of a record, such as a box.
_WIDEST_RECORD = 16
_MOST_SIZES = 6


def strided(tensor: torch.Tensor, _: Subject) -> torch.Tensor:
    if tensor.dim() == 0 or tensor.layout != torch.strided:
        return tensor
    wide = tensor.new_full((*tensor.shape[:-1], 2 * tensor.shape[-1]), _GAP)
    return wide[..., ::2].copy_(tensor)


def channels_last(tensor: torch.Tensor, _: Subject) -> torch.Tensor:
    """Permute the strides, which `empty_like` and similar functions keep. Transpose a matrix."""
    if tensor.dim() < 2 or tensor.layout != torch.strided:
        return tensor
    innermost = 1 if tensor.dim() > 2 else 0
    return tensor.movedim(innermost, -1).contiguous().movedim(-1, innermost)


def _offset(tensor: torch.Tensor, _: Subject) -> torch.Tensor:
    return tensor.new_full((tensor.numel() + 1,), _GAP)[1:].view(tensor.shape).copy_(tensor)


def _sliced(tensor: torch.Tensor, _: Subject) -> torch.Tensor:
    wide = tensor.new_full((*tensor.shape[:-1], tensor.shape[-1] + 3), _GAP)
    return wide[..., 1:-2].copy_(tensor)


def _one_tensor(change: Callable[..., torch.Tensor]) -> Callable[..., Any]:
    def apply(subject: Subject, path: str, *parameters: Any) -> Any:
        tensor = subject.tensors()[path]
        new = change(tensor.detach(), subject, *parameters)
        return replaced(subject.inputs, path, new.requires_grad_(tensor.requires_grad))

    return apply


def _for_each(text: str, least_rank: int = 1) -> Callable[[Subject], Iterable[Option]]:
    def options(subject: Subject) -> Iterator[Option]:
        for path in subject.tensors(lambda tensor: tensor.dim() >= least_rank and tensor.numel()):
            yield f"with {subject.name(path)} {text}", path

    return options


def _rows(tensor: torch.Tensor, subject: Subject, dim: int, start: int, new: int) -> torch.Tensor:
    """Cut or repeat one dimension. Repeated values get noise, since they would be ties."""
    old = tensor.shape[dim]
    rows = tensor.index_select(dim, (start + torch.arange(new, device=tensor.device)) % old)
    return with_noise(rows, subject) if new > old else rows


def resized(subject: Subject, old: int, new: int, start: int = 0, counts: bool = False) -> Any:
    """Cut or repeat every dimension of one size alike, so that shapes still fit together.

    With `counts`, arguments that are this number follow.
    """

    def change(tensor: torch.Tensor, _: Subject) -> torch.Tensor:
        for dim, size in enumerate(tensor.shape):
            if size == old:
                tensor = _rows(tensor, subject, dim, start, new)
        return _within(tensor, old, new) if 0 < new < old else tensor

    inputs = each_tensor(change)(subject)
    for path, leaf in leaves(inputs) if counts else ():
        if type(leaf) is int and leaf == old:
            inputs = replaced(inputs, path, new)
    return inputs


def _within(tensor: torch.Tensor, old: int, new: int) -> torch.Tensor:
    """Keep what may be indices into a dimension inside it, now that it is shorter."""
    if not tensor.numel() or tensor.is_complex() or tensor.dtype == torch.bool:
        return tensor
    if not tensor.is_floating_point():
        return torch.where(tensor < new, tensor, tensor % new) if tensor.max() < old else tensor
    if is_region_list(tensor) and tensor[:, 0].max() < old:
        tensor = tensor.clone()
        tensor[:, 0] %= new
    return tensor


def _resizes(sizes: Callable[[Subject, int], Iterable[int]]) -> Callable[[Subject], list[Option]]:
    def options(subject: Subject) -> list[Option]:
        given = subject.tensors().values()
        counts = {leaf for _, leaf in leaves(subject.inputs) if type(leaf) is int}
        found: list[tuple[int, Option]] = []
        for old in subject.sizes()[:_MOST_SIZES]:
            for rank, new in enumerate(sizes(subject, old)):
                grown = max(t.numel() * (new / old) ** t.shape.count(old) for t in given)
                if new != old and grown <= LARGEST_RESIZED:
                    text = f"with each dimension of {old} made {new}"
                    found.append((rank, (text, old, new)))
                    if old in counts:
                        found.append((rank, (f"{text}, and that argument", old, new, 0, True)))
        return [option for _, option in sorted(found, key=lambda each: each[0])]

    return options


def _literal_sizes(subject: Subject, _: int) -> list[int]:
    whole = [int(n) for n in subject.numbers if n == int(n) and n > 2]
    return [size for n in whole[:4] for size in (n + 1, n, 2 * n + 1)]


def _single_dimensions(subject: Subject) -> Iterator[Option]:
    """Yield changes to one place of a size that occurs in several, as in a square image."""
    given = subject.tensors()
    every = [size for tensor in given.values() for size in tensor.shape]
    for path, tensor in given.items():
        for dim, size in enumerate(tensor.shape):
            if size and every.count(size) > 1:
                for new in (size + 3, *([1, 0] if size > 1 else [])):
                    text = f"with dimension {dim} of {subject.name(path)} made {new}"
                    yield text, [[path, dim]], new
    for dim in range(max((tensor.dim() for tensor in given.values()), default=0)):
        for size in dict.fromkeys(t.shape[dim] for t in given.values() if t.dim() > dim):
            places = [[path, dim] for path, t in given.items() if t.shape[dim : dim + 1] == (size,)]
            if size and 1 < len(places) < every.count(size):
                yield f"with dimension {dim} made {size + 2} where it is {size}", places, size + 2


def _resize_places(subject: Subject, places: list[Any], new: int) -> Any:
    for path, dim in places:
        subject.inputs = _one_tensor(_rows)(subject, path, dim, 0, new)
    return subject.inputs


def _aliases(subject: Subject) -> Iterator[Option]:
    for (one, a), (other, b) in itertools.permutations(subject.tensors().items(), 2):
        if a is not b and (a.dtype, a.shape[1:]) == (b.dtype, b.shape[1:]):
            yield f"with {subject.name(one)} also given as {subject.name(other)}", one, other


def cuts(subject: Subject) -> Iterator[Option]:
    """Yield the ways to make a failing call smaller."""
    for old in subject.sizes():
        for new in sorted({1, 2, 3, old // 8, old // 2, old - 1} - {0}):
            last = old - new
            for start in sorted({0, last // 3, 2 * last // 3, last}) if last > 0 else ():
                yield "", old, new, start


def ways_to_cut_down(subject: Subject) -> Iterator[list[list[int]]]:
    """Yield lists of old and new sizes that make a call much cheaper. An op may refuse some."""
    large = sorted(size for size in subject.sizes() if size > _WIDEST_RECORD)
    for sizes in (large, *([size] for size in reversed(large[-_MOST_SIZES:]) if len(large) > 1)):
        for factor in (4, 16, 64) if sizes else ():
            yield [[old, max(old // factor, 2)] for old in sizes]


def with_sizes(subject: Subject, changes: list[list[int]], counts: bool = True) -> Any:
    """Change several sizes, each as `resized` does."""
    for old, new in changes:
        subject.inputs = resized(subject, old, new, counts=counts)
    return subject.inputs


def _all_odd(subject: Subject) -> Iterator[Option]:
    """Code that takes elements in pairs may lose the last. The width of a record must stay."""
    even = [size for size in subject.sizes() if size % 2 == 0]
    widths = {tensor.shape[-1] for tensor in subject.tensors().values() if tensor.dim() > 1}
    for sizes in dict.fromkeys((tuple(even), tuple(size for size in even if size not in widths))):
        if len(sizes) > 1:
            text = f"with each dimension of {', '.join(map(str, sizes))} made one longer"
            yield text, [[size, size + 1] for size in sizes], False


def _has_tensors(text: str) -> Callable[[Subject], list[Option]]:
    return lambda subject: [(text,)] if subject.tensors() else []


SHAPES = {
    "sizes": Variation(
        _resizes(lambda _, n: [3 * n, n // 3] if n > _WIDEST_RECORD else [3 * n]), resized
    ),
    "empty": Variation(_resizes(lambda *_: [0]), resized),
    "few": Variation(_resizes(lambda _, n: [1, n + 1, max(n - 1, 2), 2]), resized),
    # Kernels work in blocks of a power of two, and count in narrow types.
    "odd": Variation(_resizes(lambda *_: [67, 259, 64, 1031]), resized, grows=True),
    "long": Variation(_resizes(lambda *_: [4099, 66_001]), resized, grows=True),
    "all odd": Variation(_all_odd, with_sizes),
    "literal sizes": Variation(_resizes(_literal_sizes), resized, grows=True),
    "one dimension": Variation(_single_dimensions, _resize_places),
    "batched": Variation(
        _has_tensors("with one more leading dimension"),
        each_tensor(lambda tensor, subject: _rows(tensor[None], subject, 0, 0, 2)),
    ),
    "one batched": Variation(
        _for_each("given one more leading dimension"),
        _one_tensor(lambda tensor, subject: _rows(tensor[None], subject, 0, 0, 2)),
    ),
    "one unbatched": Variation(
        _for_each("without its first dimension"), _one_tensor(lambda tensor, _: tensor[0].clone())
    ),
    "offset": Variation(
        _has_tensors("with inputs that start inside their memory"),
        each_tensor(_offset),
        is_layout=True,
    ),
    "one strided": Variation(_for_each("non-contiguous"), _one_tensor(strided), is_layout=True),
    "one sliced": Variation(
        _for_each("cut from wider rows", 2), _one_tensor(_sliced), is_layout=True
    ),
    "one transposed": Variation(
        _for_each("channels-last or transposed", 2), _one_tensor(channels_last), is_layout=True
    ),
    "expanded": Variation(
        _for_each("expanded from one row"),
        _one_tensor(lambda tensor, _: tensor[:1].clone().expand(tensor.shape)),
    ),
    "alias": Variation(_aliases, lambda s, one, other: replaced(s.inputs, other, s.tensors()[one])),
}

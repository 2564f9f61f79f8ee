"""Puts known bytes around a kernel's arguments, to see whether it reads or writes outside them."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import torch

from .values import memory_of, tensors

_LEAST_MARGIN, _MOST_MARGIN = 2**12, 2**20


@contextlib.contextmanager
def guarded(arguments: Any, fill: int, damaged: list[int]) -> Iterator[None]:
    """Move the tensors to memory with margins, and add the place of each one that is overrun."""
    blocks: dict[int, _Block] = {}
    moved: list[tuple[torch.Tensor, torch.Tensor, object]] = []
    for place, tensor in enumerate(tensors(arguments)):
        if not _can_move(tensor) or any(tensor is other for other, _, _ in moved):
            continue
        memory = memory_of(tensor)
        if memory.data_ptr() not in blocks:
            blocks[memory.data_ptr()] = _Block(memory, fill, place)
        original = tensor.data
        tensor.data = blocks[memory.data_ptr()].view_like(tensor)
        moved.append((tensor, original, (tensor.data_ptr(), tensor.shape)))
    try:
        yield
    finally:
        overrun = [block.place for block in blocks.values() if not block.write_back()]
        # A kernel may give an output another size or other memory.
        kept = [each for each in moved if (each[0].data_ptr(), each[0].shape) == each[2]]
        if len(kept) == len(moved):
            damaged += overrun
        for tensor, original, _ in kept:
            tensor.data = original


def _can_move(tensor: torch.Tensor) -> bool:
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_inference():
        return False
    # A kernel may resize an empty tensor, which would then grow into the margin.
    is_lazy = tensor.is_conj() or tensor.is_neg()
    return tensor.device.type in ("cpu", "cuda") and tensor.numel() > 0 and not is_lazy


class _Block:
    def __init__(self, memory: torch.Tensor, fill: int, place: int) -> None:
        self.place, self._memory, self._fill = place, memory, fill
        size = len(memory)
        # A multiple of the page size keeps the alignment.
        self._margin = min(_MOST_MARGIN, _LEAST_MARGIN * (1 + 2 * size // _LEAST_MARGIN))
        self._bytes = memory.new_full((size + 2 * self._margin,), fill)
        self._inside = self._bytes[self._margin : -self._margin]
        self._inside.copy_(memory)

    def view_like(self, tensor: torch.Tensor) -> torch.Tensor:
        offset = int(tensor.storage_offset()) + self._margin // tensor.element_size()
        whole = len(self._bytes) - len(self._bytes) % tensor.element_size()
        typed = self._bytes[:whole].view(tensor.dtype)
        return typed.as_strided(tensor.shape, tensor.stride(), offset)

    def write_back(self) -> bool:
        """Copy the kernel's writes to the original memory. Return whether the margins are whole."""
        if not torch.equal(self._memory, self._inside):
            self._memory.copy_(self._inside)
        self._inside.fill_(self._fill)
        lowest, highest = torch.aminmax(self._bytes)
        self._inside.copy_(self._memory)  # The kernel may have returned a view of it.
        return int(lowest) == int(highest) == self._fill

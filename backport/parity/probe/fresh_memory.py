"""Makes uninitialised memory read as one byte, and not as what was there by chance."""

from __future__ import annotations

import ctypes
import functools

import torch

from . import stand_in

_M_PERTURB = -6
_SPARE_BLOCKS = (2**20, 2**20, 2**20, 2**20, 2**26)
"""For the small and the large pool of a device's allocator."""


class FreshMemory:
    def __init__(self) -> None:
        self._mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)
        self._reserved = 0

    def fill(self, byte: int, device: str) -> None:
        self._mallopt(_M_PERTURB, byte ^ 0xFF)
        stand_in.fill_fresh_memory(byte)
        if device != "cpu" and not stand_in.name():
            self._fill_pools(byte, device)

    def stop_filling(self) -> None:
        self._mallopt(_M_PERTURB, 0)
        stand_in.fill_fresh_memory(0)

    def _fill_pools(self, byte: int, device: str) -> None:
        """Write to every free block that the device's allocator can hand out next."""
        module = getattr(torch, device)
        reserved = getattr(module, "memory_reserved", lambda: 0)
        # Giving memory back to the driver is slow, and is needed only if the pools have grown.
        if reserved() != self._reserved:
            module.empty_cache()
        take = functools.partial(torch.full, fill_value=byte, dtype=torch.uint8, device=device)
        taken = [take((size,)) for size in _SPARE_BLOCKS]
        # The allocator prefers the smallest block that fits, which is a gap between live tensors.
        taken += [
            take((block["size"],))
            for segment in getattr(module, "memory_snapshot", list)()
            for block in segment["blocks"]
            if block["state"] == "inactive"
        ]
        self._reserved = reserved()

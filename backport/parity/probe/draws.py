"""Compares two random functions by their statistics, since they may draw in another order."""

from __future__ import annotations

from typing import Any, Callable, Dict

import torch

_SEEDS = 24
_STANDARD_ERRORS = 6
_ROUNDING = 1e-4
Statistics = Dict[str, torch.Tensor]
"""For each leaf, a row of moments for each seed."""


def statistics(run: Callable[[int], dict[str, Any]]) -> Statistics:
    rows: dict[str, list[torch.Tensor]] = {}
    for seed in range(1, _SEEDS + 1):
        for path, leaf in run(seed)["leaves"].items():
            if isinstance(leaf, (bool, int)) or (torch.is_tensor(leaf) and not leaf.is_complex()):
                rows.setdefault(path, []).append(_moments(torch.as_tensor(leaf).double()))
    return {path: torch.stack(each) for path, each in rows.items()}


def _moments(values: torch.Tensor) -> torch.Tensor:
    finite = values[values.isfinite()]
    sums = (finite.sum(), finite.abs().sum(), finite.square().sum(), finite.count_nonzero())
    return torch.tensor([*map(float, sums), len(finite), values.numel()], dtype=torch.float64)


def are_alike(one: Statistics, other: Statistics) -> bool:
    if one.keys() != other.keys():
        return False
    for a, b in ((one[path], other[path]) for path in one):
        error = (a.var(0) / len(a) + b.var(0) / len(b)).sqrt()
        allowed = _STANDARD_ERRORS * error + _ROUNDING * a.abs().mean(0)
        if ((a.mean(0) - b.mean(0)).abs() > allowed).any():
            return False
    return True

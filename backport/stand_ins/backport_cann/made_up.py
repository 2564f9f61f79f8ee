"""Gives a launch's outputs values that follow from the call.

Each output of each operator has a pattern of its own, so a swapped or unused one shows in the
results. The inputs move the values smoothly, so that their rounding errors stay small.
"""

from __future__ import annotations

import zlib

import torch

from .launch import Launch

LARGE = 2049
"""float16 cannot hold it."""


def fill(launch: Launch, least_integer: int = 0) -> None:
    numbers = [value for _, value in launch.attributes.values() if isinstance(value, (int, float))]
    given = [tensor for tensor in launch.inputs.values() if tensor is not None and tensor.numel()]
    given += [torch.tensor(float(number), device="cpu") for number in numbers]
    level = sum(map(_level, given)) / max(len(given), 1)
    for name, output in launch.outputs.items():
        seed = zlib.crc32(f"{launch.operator} {name}".encode())
        generator = torch.Generator().manual_seed(seed)
        pattern = torch.rand(output.shape, generator=generator, dtype=torch.float32, device="cpu")
        if output.is_floating_point() or output.is_complex():
            values = 0.4 + 0.4 * pattern + 0.2 * level
        else:
            # They may be used as indices or as a count, so they are small.
            values = (pattern < 0.5) | (output.numel() == 1)
            if output.element_size() > 1 and output.numel() > 1:
                values = values + least_integer
        if 0 not in (stride for stride, size in zip(output.stride(), output.shape) if size > 1):
            output.copy_(values)


def _level(tensor: torch.Tensor) -> float:
    """Sum up a tensor in one number between -1 and 1."""
    values = tensor.abs() if tensor.is_complex() else tensor
    return float(values.double().nan_to_num().tanh().mean())

"""Reference for `active_rotated_filter`."""

from torch import Tensor

from ._precision import widen


def active_rotated_filter(input: Tensor, indices: Tensor) -> Tensor:
    """Writes each entry of every filter to its place in each rotation, one entry at a time."""
    outputs, inputs, orientations, height, width = input.shape
    entries = widen(input).flatten(2)
    rotations = indices.shape[3]
    rotated = entries.new_zeros(outputs, rotations, inputs, entries.shape[2])
    for entry, places in enumerate(indices.flatten(0, 2).long()):
        rotated[:, range(rotations), :, places - 1] = entries[:, :, entry]
    shape = (outputs * rotations, inputs * orientations, height, width)
    return rotated.reshape(shape).to(input.dtype)

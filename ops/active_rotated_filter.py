"""Active rotating filters (Zhou et al., 2017)."""

from collections.abc import Callable

from torch import Tensor

from ._library import define


def _fake(input: Tensor, indices: Tensor) -> Tensor:
    orientations, height, width, rotations = indices.shape
    outputs, inputs = input.shape[:2]
    return input.new_empty((outputs * rotations, inputs * orientations, height, width))


def _fake_backward(grad: Tensor, indices: Tensor) -> Tensor:
    orientations, height, width, rotations = indices.shape
    outputs, inputs = grad.shape[0] // rotations, grad.shape[1] // orientations
    return grad.new_empty((outputs, inputs, orientations, height, width))


# The op is linear, so each pass is the other's derivative.
_backward: Callable[..., Tensor] = define(
    "active_rotated_filter_backward(Tensor grad, Tensor indices) -> Tensor",
    fake=_fake_backward,
    save=lambda output, grad, indices: [indices],
    backward=lambda grad, indices: [_rotate(grad, indices)],
)
_rotate: Callable[..., Tensor] = define(
    "active_rotated_filter(Tensor input, Tensor indices) -> Tensor",
    fake=_fake,
    save=lambda output, input, indices: [indices],
    backward=lambda grad, indices: [_backward(grad, indices)],
)


def active_rotated_filter(input: Tensor, indices: Tensor) -> Tensor:
    """Each filter in each rotation, as (outputs * rotations, inputs * orientations, H, W).

    `input` is (outputs, inputs, orientations, H, W). `indices` is (orientations, H, W,
    rotations), and gives the place of each entry in each rotation, counted from 1.
    """
    return _rotate(input, indices)

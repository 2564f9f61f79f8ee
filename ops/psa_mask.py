"""The attention masks of PSANet (Zhao et al., 2018)."""

from collections.abc import Callable

from torch import Tensor, nn

from ._arguments import IntOrPair, pair
from ._library import define

_PSA_TYPES = ("collect", "distribute")


def _with_channels(like: Tensor, channels: int) -> Tensor:
    return like.new_empty((like.shape[0], channels, *like.shape[2:]))


# The op is linear, so each pass is the other's derivative.
_backward: Callable[..., Tensor] = define(
    "psa_mask_backward(Tensor grad, int psa_type, int[] mask_size) -> Tensor",
    fake=lambda grad, psa_type, size: _with_channels(grad, size[0] * size[1]),
    save=lambda output, grad, *settings: settings,
    backward=lambda grad, *settings: [_psa_mask(grad, *settings)],
)
_psa_mask: Callable[..., Tensor] = define(
    "psa_mask(Tensor input, int psa_type, int[] mask_size) -> Tensor",
    fake=lambda input, *_: _with_channels(input, input.shape[2] * input.shape[3]),
    save=lambda output, input, *settings: settings,
    backward=lambda grad, *settings: [_backward(grad, *settings)],
)


def psa_mask(input: Tensor, psa_type: int, mask_size: IntOrPair) -> Tensor:
    """Lays each pixel's window of weights out over the image, as (N, H * W, H, W).

    `input` is (N, mask_height * mask_width, H, W). With `psa_type` 0 (collect), a pixel's weights
    stay at that pixel, along the channels. With 1 (distribute), they fill that pixel's channel.
    """
    return _psa_mask(input, psa_type, pair("mask_size", mask_size))


class PSAMask(nn.Module):
    """`psa_mask` as a module, with `psa_type` "collect" or "distribute"."""

    def __init__(self, psa_type: str, mask_size: IntOrPair | None = None) -> None:
        super().__init__()
        if psa_type not in _PSA_TYPES:
            raise ValueError(f"psa_type must be 'collect' or 'distribute', got {psa_type!r}")
        self.psa_type = psa_type
        self.psa_type_enum = _PSA_TYPES.index(psa_type)
        self.mask_size = mask_size

    def forward(self, input: Tensor) -> Tensor:
        if self.mask_size is None:
            raise ValueError("mask_size is None: set it before calling PSAMask")
        return psa_mask(input, self.psa_type_enum, self.mask_size)

    def extra_repr(self) -> str:
        return f"psa_type={self.psa_type}, mask_size={self.mask_size}"

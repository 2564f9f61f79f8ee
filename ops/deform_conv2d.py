"""Deformable convolution (Dai et al., 2017) and its modulated form (Zhu et al., 2019)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ._arguments import IntOrPair, formerly, pair
from ._library import define


def _define_convolution(name: str, *tensors: str) -> Callable[..., Tensor]:
    """`tensors` starts with input and offset, and ends with weight. Each has a gradient."""
    count = len(tensors)
    arguments = (
        "".join(f"Tensor {tensor}, " for tensor in tensors)
        + "int[] stride, int[] padding, int[] dilation, int groups, int deform_groups"
    )

    def fake(*args: Any) -> Any:
        input, offset, *_, weight = args[:count]
        return input.new_empty((input.shape[0], weight.shape[0], *offset.shape[2:]))

    backward = define(
        f"{name}_backward(Tensor grad, {arguments}) -> ({', '.join(['Tensor'] * count)})",
        fake=lambda grad, *args: tuple(tensor.new_empty(tensor.shape) for tensor in args[:count]),
    )
    return define(f"{name}({arguments}) -> Tensor", fake=fake, backward=backward, autocast="lower")


_plain = _define_convolution("deform_conv2d", "input", "offset", "weight")
_modulated = _define_convolution("modulated_deform_conv2d", "input", "offset", "mask", "weight")


def _window(stride: IntOrPair, padding: IntOrPair, dilation: IntOrPair) -> list[tuple[int, int]]:
    return [pair("stride", stride), pair("padding", padding), pair("dilation", dilation)]


def _like(offset: Tensor, *tensors: Tensor) -> list[Tensor]:
    # Offsets come from a layer that follows the model's precision, so they set the op's.
    floating = offset.is_floating_point()
    return [t.to(offset.dtype) if floating and t.is_floating_point() else t for t in tensors]


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    dilation: IntOrPair = 1,
    groups: int = 1,
    deform_groups: int = 1,
    bias: bool = False,
    im2col_step: int = 32,
) -> Tensor:
    """A convolution whose taps are each moved by an offset, and read bilinearly.

    `offset` is (N, deform_groups * taps * 2, height, width), with the sizes of the output and y
    before x; the result has its dtype. `bias` must be False. `im2col_step` has no effect, since
    the working memory is bounded whatever the batch.
    """
    _refuse_bias(bias)
    input, weight = _like(offset, input, weight)
    return _plain(input, offset, weight, *_window(stride, padding, dilation), groups, deform_groups)


def modulated_deform_conv2d(
    input: Tensor,
    offset: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    dilation: IntOrPair = 1,
    groups: int = 1,
    deform_groups: int = 1,
) -> Tensor:
    """`deform_conv2d` with each tap scaled by `mask`, (N, deform_groups * taps, height, width)."""
    input, mask, weight = _like(offset, input, mask, weight)
    window = _window(stride, padding, dilation)
    output = _modulated(input, offset, mask, weight, *window, groups, deform_groups)
    if bias is None:
        return output
    if bias.shape != weight.shape[:1]:
        raise ValueError(
            f"modulated_deform_conv2d: bias must have shape ({weight.shape[0]}), "
            f"got {tuple(bias.shape)}"
        )
    return output + bias.to(output.dtype)[:, None, None]


def _refuse_bias(bias: bool) -> None:
    if bias is not False:
        raise ValueError(
            "deform_conv2d has no bias: add one to its result, or use the modulated op"
        )


class _Convolution(nn.Module):
    """The attributes of a Conv2d, which tools that inspect a model look for."""

    transposed = False
    output_padding = (0,)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntOrPair,
        window: list[tuple[int, int]],
        groups: int,
        deform_groups: int,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{in_channels} input and {out_channels} output channels do not both divide into "
                f"{groups} groups"
            )
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = pair("kernel_size", kernel_size)
        self.stride, self.padding, self.dilation = window
        self.groups, self.deform_groups = groups, deform_groups
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = nn.Parameter(torch.empty(shape))

    def _settings(self) -> tuple[Any, ...]:
        return self.stride, self.padding, self.dilation, self.groups, self.deform_groups

    def _predictor(self, values_per_tap: int) -> nn.Conv2d:
        depth = self.deform_groups * values_per_tap * self.kernel_size[0] * self.kernel_size[1]
        return nn.Conv2d(self.in_channels, depth, self.kernel_size, *self._settings()[:3])

    def extra_repr(self) -> str:
        names = ("kernel_size", "stride", "padding", "dilation", "groups", "deform_groups")
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        return f"{self.in_channels}, {self.out_channels}, {settings}"


def _zero(layer: nn.Module) -> None:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)


class DeformConv2d(_Convolution):
    """`deform_conv2d` with a learned weight."""

    @formerly("deformable_groups", "deform_groups")
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntOrPair,
        stride: IntOrPair = 1,
        padding: IntOrPair = 0,
        dilation: IntOrPair = 1,
        groups: int = 1,
        deform_groups: int = 1,
        bias: bool = False,
        im2col_step: int = 32,
    ) -> None:
        _refuse_bias(bool(bias))
        window = _window(stride, padding, dilation)
        super().__init__(in_channels, out_channels, kernel_size, window, groups, deform_groups)
        self.im2col_step = im2col_step
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.kaiming_uniform_(self.weight, nonlinearity="relu")

    def forward(self, x: Tensor, offset: Tensor) -> Tensor:
        return deform_conv2d(x, offset, self.weight, *self._settings())


class DeformConv2dPack(DeformConv2d):
    """A DeformConv2d that predicts its own offsets, which start at zero."""

    _version = 2  # as in mmcv, which reads it from checkpoints

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.conv_offset = self._predictor(2)
        self.init_offset()

    def init_offset(self) -> None:
        _zero(self.conv_offset)

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(x, self.conv_offset(x))


class ModulatedDeformConv2d(_Convolution):
    """`modulated_deform_conv2d` with a learned weight and bias."""

    @formerly("deformable_groups", "deform_groups")
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntOrPair,
        stride: IntOrPair = 1,
        padding: IntOrPair = 0,
        dilation: IntOrPair = 1,
        groups: int = 1,
        deform_groups: int = 1,
        bias: bool | str = True,
    ) -> None:
        window = _window(stride, padding, dilation)
        super().__init__(in_channels, out_channels, kernel_size, window, groups, deform_groups)
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None
        self.init_weights()

    def init_weights(self) -> None:
        bound = (self.in_channels * self.kernel_size[0] * self.kernel_size[1]) ** -0.5
        _zero(self)
        nn.init.uniform_(self.weight, -bound, bound)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor) -> Tensor:
        return modulated_deform_conv2d(x, offset, mask, self.weight, self.bias, *self._settings())


class ModulatedDeformConv2dPack(ModulatedDeformConv2d):
    """A ModulatedDeformConv2d that predicts its own offsets and mask, starting at 0 and 0.5."""

    _version = 2  # as in mmcv, which reads it from checkpoints

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.conv_offset = self._predictor(3)
        self.init_weights()

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        predicted = self.conv_offset(x)
        offsets = predicted.shape[1] // 3 * 2
        return super().forward(x, predicted[:, :offsets], predicted[:, offsets:].sigmoid())

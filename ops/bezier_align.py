"""BezierAlign (Liu et al., 2020)."""

from collections.abc import Callable

from torch import Tensor, nn

from ._arguments import IntOrPair, pair
from ._library import define

_SETTINGS = "int[] output_size, float spatial_scale, int sampling_ratio, bool aligned"

_backward = define(
    f"bezier_align_backward(Tensor grad, Tensor beziers, SymInt[] input_shape, {_SETTINGS}) "
    "-> Tensor",
    fake=lambda grad, beziers, input_shape, *_: grad.new_empty(input_shape),
)
_bezier_align: Callable[..., Tensor] = define(
    f"bezier_align(Tensor input, Tensor beziers, {_SETTINGS}) -> Tensor",
    fake=lambda input, beziers, size, *_: input.new_empty(
        (beziers.shape[0], input.shape[1], *size)
    ),
    save=lambda output, input, beziers, *settings: (beziers, input.shape, *settings),
    backward=lambda grad, *saved: [_backward(grad, *saved)],
)


def bezier_align(
    input: Tensor,
    beziers: Tensor,
    output_size: IntOrPair,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = True,
) -> Tensor:
    """Straightens the band between two cubic Bezier curves into (R, C, *output_size).

    `beziers` is (R, 17): an image's index, then eight (x, y) control points, clockwise from the
    top left. A bin has `sampling_ratio` samples along a side or, if that is 0, one for each
    pixel. `aligned` puts pixel centres at halves.
    """
    size = pair("output_size", output_size)
    return _bezier_align(input, beziers, size, spatial_scale, sampling_ratio, aligned)


class BezierAlign(nn.Module):
    """`bezier_align` as a module."""

    def __init__(
        self,
        output_size: IntOrPair,
        spatial_scale: float,
        sampling_ratio: int,
        aligned: bool = True,
    ) -> None:
        super().__init__()
        self.output_size = pair("output_size", output_size)
        self.spatial_scale = float(spatial_scale)
        self.sampling_ratio = int(sampling_ratio)
        self.aligned = aligned

    def forward(self, input: Tensor, beziers: Tensor) -> Tensor:
        settings = (self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned)
        return bezier_align(input, beziers, *settings)

    def extra_repr(self) -> str:
        return (
            f"output_size={self.output_size}, spatial_scale={self.spatial_scale}, "
            f"sampling_ratio={self.sampling_ratio}, aligned={self.aligned}"
        )

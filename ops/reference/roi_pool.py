"""Reference for `roi_pool`."""

from itertools import product
from math import ceil, floor

from torch import Tensor

from .._arguments import IntOrPair, pair
from ._precision import widen


def roi_pool(
    input: Tensor, rois: Tensor, output_size: IntOrPair, spatial_scale: float = 1.0
) -> Tensor:
    """Cuts out the pixels that each bin touches, and takes their maximum."""
    rows, columns = pair("output_size", output_size)
    images = widen(input).unbind()
    output = widen(input.new_zeros(len(rois), input.shape[1], rows, columns))
    for region, (image, x1, y1, x2, y2) in enumerate(rois.tolist()):
        down = enumerate(_cuts(y1 * spatial_scale, (y2 + 1) * spatial_scale, rows))
        across = enumerate(_cuts(x1 * spatial_scale, (x2 + 1) * spatial_scale, columns))
        for (row, ys), (column, xs) in product(down, across):
            pixels = images[int(image)][:, ys, xs].flatten(1)
            if pixels.numel():
                output[region, :, row, column] = pixels.max(dim=1).values
    return output.to(input.dtype)


def _cuts(start: float, stop: float, bins: int) -> list[slice]:
    edges = [max(start + (stop - start) * i / bins, 0) for i in range(bins + 1)]
    return [slice(floor(edges[i]), ceil(edges[i + 1])) for i in range(bins) if stop > start]

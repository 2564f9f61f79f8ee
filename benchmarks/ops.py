"""Times the kernels against torchvision's, where it has one, and against our references.

    python -m benchmarks.ops [--device cuda] [--threads 1 4] [--op NAME] [--json]

Exits with 1 if a kernel is slower than its peer, or disagrees with it.
"""

import argparse
import json
import platform
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cache, partial
from typing import Any

import backport_ops
import torch
from backport_ops import reference
from backport_ops.samples import OPS, Draw, Sample
from backport_ops.samples.active_rotated_filter import shuffles
from backport_ops.samples.bezier_align import bands
from torch import Tensor

Function = Callable[..., Any]
_FEW_REGIONS = 8


@dataclass(frozen=True)
class Row:
    op: str
    input: str
    peer: str
    device: str
    threads: int
    backward: bool
    ours_ms: float
    peer_ms: float


def proposals(draw: Draw, count: int) -> Tensor:
    """Boxes in an 800 x 1216 image, 32 to 512 pixels a side."""
    size = 2 ** draw.uniform(count, 2, low=5, high=9)
    corner = draw.uniform(count, 2) * (torch.tensor([1216, 800]) - size)
    return torch.cat([corner, corner + size], dim=1)


def regions(draw: Draw, count: int) -> Tensor:
    """Proposals that cover whole pixels at stride 16, which torchvision would round them to."""
    boxes = (proposals(draw, count) / 16).floor() * 16 + torch.tensor([0, 0, 15, 15])
    return torch.column_stack([draw.integers(count, high=2), boxes])


def workloads(draw: Draw) -> Iterator[tuple[str, str, tuple[Any, ...]]]:
    """The op, a description, and the arguments. Sizes are those of an 800 x 1216 image."""
    for count in (1000, 10000):
        yield "nms", f"{count} boxes", (proposals(draw, count), draw.uniform(count), 0.7)
    features = draw.variable(2, 256, 50, 76)
    for count in (512, _FEW_REGIONS):
        arguments = (features, regions(draw, count), 7, 1 / 16)
        yield "roi_pool", f"{count} regions of 2x256x50x76", arguments
    offset, weight = draw.variable(2, 18, 50, 76), draw.variable(256, 256, 3, 3, scale=0.02)
    yield "deform_conv2d", "2x256x50x76, 3x3", (features, offset, weight, 1, 1)
    mask, bias = draw.uniform(2, 9, 50, 76).requires_grad_(), draw.variable(256)
    arguments_with_mask = (features, offset, mask, weight, bias, 1, 1)
    yield "modulated_deform_conv2d", "2x256x50x76, 3x3", arguments_with_mask
    for percent in (10, 25):
        chosen = draw.uniform(2, 50, 76) < percent / 100
        yield "masked_conv2d", f"{percent}% of 2x256x50x76", (features, chosen, weight, bias, 1)
    moved = (features, regions(draw, 128), draw.variable(128, 2, 7, 7), 7, 1 / 16, 2)
    yield "deform_roi_pool", "128 regions of 2x256x50x76", moved
    text = (features, bands(draw, 32, 2, 600, 40), (8, 32), 1 / 16, 1)
    yield "bezier_align", "32 bands of 2x256x50x76", text
    logits = (draw.variable(100_000, 80), draw.integers(100_000, high=80))
    yield "sigmoid_focal_loss", "100000x80", logits
    yield "softmax_focal_loss", "100000x80", logits
    yield "fused_bias_leakyrelu", "2x256x100x152", (draw.variable(2, 256, 100, 152), bias)
    yield "psa_mask", "2x3481x30x30", (draw.variable(2, 59 * 59, 30, 30), 0, 59)
    filters = (draw.variable(32, 256, 1, 3, 3), shuffles(draw, 1, 3, 3, 8))
    yield "active_rotated_filter", "32x256x1x3x3, 8 rotations", filters


def torchvision_peers() -> dict[str, Function]:
    """torchvision's kernels, taking our arguments."""
    try:
        from torchvision import ops
    except (ImportError, RuntimeError) as error:
        print(f"torchvision cannot be used, so every peer is a reference: {error}", file=sys.stderr)
        return {}

    def nms(boxes: Tensor, scores: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
        kept = ops.nms(boxes, scores, threshold)
        return torch.column_stack([boxes[kept], scores[kept]]), kept

    @cache  # so that torchvision is not timed on this
    def without_last_pixels(rois: Tensor) -> Tensor:
        return rois - rois.new_tensor([0, 0, 0, 15, 15])

    def roi_pool(input: Tensor, rois: Tensor, size: int, scale: float) -> Any:
        return ops.roi_pool(input, without_last_pixels(rois), size, scale)

    def modulated(x: Tensor, offset: Tensor, mask: Tensor | None, *rest: Any) -> Any:
        return ops.deform_conv2d(x, offset, *rest, mask=mask)

    return {
        "nms": nms,
        "roi_pool": roi_pool,
        "deform_conv2d": lambda x, offset, w, *rest: modulated(x, offset, None, w, None, *rest),
        "modulated_deform_conv2d": modulated,
    }


def call(function: Function, args: tuple[Any, ...], backward: bool) -> Any:
    with torch.set_grad_enabled(backward):
        output = function(*args)
    if backward:
        variables = [arg for arg in args if torch.is_tensor(arg) and arg.requires_grad]
        torch.autograd.grad(output, variables, output.detach())
    if args[0].is_cuda:
        torch.cuda.synchronize()
    return output


def median_milliseconds(device: str, *runs: Callable[[], Any]) -> list[float]:
    """Takes turns, so that a busy machine slows all alike: 3 to 200 rounds, in about a second."""
    # With one thread, CPU time is the wall time less what other processes took.
    is_one_thread = device == "cpu" and torch.get_num_threads() == 1
    clock = time.process_time if is_one_thread else time.perf_counter
    times: list[list[float]] = [[] for _ in runs]
    while len(times[0]) < 3 or (len(times[0]) < 200 and sum(map(sum, times)) < 1):
        for run, taken in zip(runs, times, strict=True):
            start = clock()
            run()
            taken.append(clock() - start)
    return [1000 * statistics.median(taken) for taken in times]


def measure(ops: list[str], device: str, thread_counts: list[int]) -> Iterator[Row]:
    peers = torchvision_peers()
    for op, description, arguments in workloads(Draw(0)):
        if op not in ops:
            continue
        # The reference makes a gradient of the whole image for each bin, which takes minutes.
        if op == "roi_pool" and op not in peers and len(arguments[1]) > _FEW_REGIONS:
            print(f"{op} on {description} is left out: it needs torchvision", file=sys.stderr)
            continue
        args = Sample(description, arguments).to(device, torch.float32).args
        ours, peer = getattr(backport_ops, op), peers.get(op, getattr(reference, op))
        peer_name = "torchvision" if op in peers else "reference"
        check_agreement(op, call(ours, args, False), call(peer, args, False))
        for threads in thread_counts:
            torch.set_num_threads(threads)
            for backward in (False,) if op == "nms" else (False, True):
                times = median_milliseconds(
                    device, *(partial(call, f, args, backward) for f in (ours, peer))
                )
                yield Row(op, description, peer_name, device, threads, backward, *times)


def check_agreement(op: str, ours: Any, theirs: Any) -> None:
    """Both sides must be doing the same work."""
    ours, theirs = (result[0] if op == "nms" else result for result in (ours, theirs))
    # torchvision finds a bin's edges in float32, which now and then takes in one more pixel.
    allowed = 0.01 if op == "roi_pool" else 0
    if ours.shape != theirs.shape or (~ours.isclose(theirs, 1e-3, 1e-3)).float().mean() > allowed:
        sys.exit(f"{op} disagrees with its peer")


def main() -> int:
    parser = argparse.ArgumentParser(description="Time the kernels against their peers.")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, nargs="+", default=[torch.get_num_threads()])
    parser.add_argument("--op", action="append", choices=OPS, help="repeatable; default: all")
    parser.add_argument("--json", action="store_true", help="print one object a line")
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False  # or the references would round more than we do
    print(f"torch {torch.__version__} on {platform.machine()}", file=sys.stderr)
    slower = False
    for row in measure(options.op or list(OPS), options.device, options.threads):
        slower |= row.ours_ms > row.peer_ms
        line = (
            f"{row.op:24}{row.input:28}{row.threads:2} threads  "
            f"{'forward+backward' if row.backward else 'forward':17}{row.ours_ms:8.3f} ms"
            f"{row.peer_ms / row.ours_ms:7.2f}x as fast as {row.peer}"
        )
        print(json.dumps({"schema": 1, **asdict(row)}) if options.json else line, flush=True)
    return int(slower)


if __name__ == "__main__":
    sys.exit(main())

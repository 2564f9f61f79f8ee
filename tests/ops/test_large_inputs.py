"""Inputs big enough to be split between threads, between batches, or past 32-bit indices."""

import backport_ops
import pytest
import torch
from backport_ops.samples import Draw, Sample
from backport_ops.samples.active_rotated_filter import shuffles
from backport_ops.samples.bezier_align import bands
from backport_ops.samples.roi_pool import boxes

from tests.ops.support import CUDA, assert_matches_reference, on_each_device, results_and_gradients

pytestmark = pytest.mark.slow


def large_samples():
    draw = Draw(2)
    image = draw.variable(2, 72, 24, 20)
    # A 7 x 7 window over these images unfolds into two batches, and the cut is inside an image.
    wide, weight = draw.variable(3, 72, 24, 20), draw.variable(4, 72, 7, 7)
    # Eighths are exact, so rounding cannot carry a tap over a pixel centre, where the slope jumps.
    offset = draw.normal(3, 98, 24, 20, scale=8).round().div(8).requires_grad_()
    mask = draw.uniform(3, 49, 24, 20)
    logits = (draw.variable(999, 80), draw.integers(999, high=80), 2.0, 0.25, None, "none")
    return {
        "sigmoid_focal_loss": logits,
        "softmax_focal_loss": logits,
        "roi_pool": (image, boxes(draw, 30, 2, 22), 3),
        "deform_roi_pool": (image, boxes(draw, 30, 2, 22), draw.variable(30, 2, 3, 3), 3),
        "bezier_align": (image, bands(draw, 30, 2, 20, 2), (3, 4)),
        "fused_bias_leakyrelu": (image, draw.variable(72)),
        "psa_mask": (image, 0, (8, 9)),
        "active_rotated_filter": (draw.variable(40, 30, 2, 3, 3), shuffles(draw, 2, 3, 3, 8)),
        "modulated_deform_conv2d": (wide, offset, mask.requires_grad_(), weight, None, 1, 3),
        "masked_conv2d": (wide, draw.normal(3, 24, 20) + 1.5, weight, draw.variable(4), 3),
    }


LARGE = large_samples()


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@on_each_device
@pytest.mark.parametrize("op", LARGE)
def test_split_work_matches_reference_on_every_run(op, device, three_threads):
    sample = Sample("large", LARGE[op]).to(device, torch.float32)
    assert_matches_reference(op, sample)
    if device == "cpu":
        first, second = (results_and_gradients(getattr(backport_ops, op), sample) for _ in range(2))
        assert all(map(torch.equal, first, second))


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize("op", ["modulated_deform_conv2d", "masked_conv2d"])
def test_the_larger_batches_of_a_gpu_are_split_too(op, device):
    def repeated(arg):
        if not torch.is_tensor(arg) or len(arg) != 3:  # Only what has a row for each image.
            return arg
        return torch.cat([arg.detach()] * 8).requires_grad_(arg.requires_grad)

    sample = Sample("repeated", tuple(map(repeated, LARGE[op])))
    assert_matches_reference(op, sample.to(device, torch.float32))


def test_a_thread_can_start_in_the_middle_of_a_region(three_threads):
    draw = Draw(3)
    arguments = (draw.normal(2, 72, 24, 20), boxes(draw, 4, 2, 22), 7)
    assert_matches_reference("roi_pool", Sample("few", arguments).to("cpu", torch.float32))


@pytest.mark.parametrize("device", [CUDA])
class TestPastTwoBillionValues:
    """The last image starts beyond 2**31, and must give what it gives alone."""

    @pytest.fixture
    def images(self, device):
        if torch.cuda.mem_get_info()[0] < 48 * 2**30:
            pytest.skip("needs 48 GiB of free GPU memory")
        images = torch.zeros(130, 16, 1024, 1024, device=device, dtype=torch.float16)
        images[-1].normal_()
        yield images.requires_grad_()
        torch.cuda.empty_cache()

    def assert_last_is_as_alone(self, function, images):
        found = []
        for batch in (images, images[-1:].detach().requires_grad_()):
            output = function(batch)
            (grad,) = torch.autograd.grad(output, batch, torch.ones_like(output))
            found.append((output[-1].clone(), grad[-1].clone()))
        assert found[0][0].any() and found[0][1].any()
        torch.testing.assert_close(*found, rtol=1e-2, atol=1e-2)

    def test_regions(self, images):
        def pool(batch):
            roi = torch.tensor([[len(batch) - 1.0, 990, 980, 1020, 1010]], device=batch.device)
            offset = torch.ones(1, 2, 3, 3, device=batch.device)
            moved = backport_ops.deform_roi_pool(batch, roi, offset, 3)
            return backport_ops.roi_pool(batch, roi, 3) + moved

        self.assert_last_is_as_alone(pool, images)

    def test_elementwise(self, images):
        bias = torch.linspace(-1, 1, 16, device=images.device)
        self.assert_last_is_as_alone(lambda x: backport_ops.fused_bias_leakyrelu(x, bias), images)

    def test_convolutions(self, images):
        weight = images.new_ones(2, 16, 2, 2)

        def convolve(batch):
            offset = batch.new_full((len(batch), 8, 8, 8), 0.25)
            masked = backport_ops.masked_conv2d(batch, offset[:, 0], weight, None, 0, 128)
            return backport_ops.deform_conv2d(batch, offset, weight, 128) + masked

        self.assert_last_is_as_alone(convolve, images)

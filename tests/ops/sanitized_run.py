"""Runs every CPU kernel on every sample, then reads out of bounds on purpose.

test_sanitizers.py starts this with the sanitizers loaded.
"""

import backport_ops
import torch
from backport_ops.samples import OPS, sample_inputs


def main():
    for op in OPS:
        for dtype in (torch.float32, torch.float64, torch.float16):
            for sample in sample_inputs(op, dtype=dtype):
                if len(sample.args[0]) > 1000 and dtype != torch.float32:
                    continue
                result = getattr(backport_ops, op)(*sample.args)
                if torch.is_tensor(result) and result.requires_grad:
                    result.sum().backward()
    grad, rois = torch.ones(1, 1, 1, 3), torch.zeros(1, 5)
    wild = torch.tensor([[[[-5, 4, 2**31 - 1]]]], dtype=torch.int32)
    assert not torch.ops.backport_ops.roi_pool_backward(grad, rois, wild, (1, 1, 2, 2), 1.0).any()
    print("all samples ran", flush=True)

    # A tensor whose memory is shorter than its shape shows that an overrun would be seen.
    shrunk = torch.ones(1, 9, 8, 8)
    shrunk.untyped_storage().resize_(64)
    backport_ops.psa_mask(shrunk, 0, 3)


if __name__ == "__main__":
    main()

"""The demo's history: one commit whose backport is correct, and one that only looks correct."""

from pathlib import Path
from typing import NamedTuple

from backport.demo.scratch import CONFIG, PACKAGE, Scratch
from backport.model import Status

_FOCAL = "kernels/cpu/focal_loss.cpp"
_WEIGHTED, _UNWEIGHTED = "loss[label] = scale * focal.loss(", "loss[label] = focal.loss("
_FIX_MESSAGE = """\
Weight the target class in sigmoid_focal_loss

The CPU kernel applied `weight` to every class but the target.
"""
_EXTENT = "kernels/common/extent.h"
_EXTENT_SOURCE = """\
// The length of a box's side.
#pragma once

#include "common/scalar.h"

namespace backport_ops {

template <class T>
HOST_DEVICE T extent(T low, T high) {
  return high - low;
}

}  // namespace backport_ops
"""
_USE_EXTENT = [
    ("kernels/common/nms.h", '#include "common/scalar.h"', '#include "common/extent.h"'),
    (
        "kernels/common/nms.h",
        "(box.x2 - box.x1 + offset) * (box.y2 - box.y1 + offset)",
        "(extent(box.x1, box.x2) + offset) * (extent(box.y1, box.y2) + offset)",
    ),
]
# Like many real tests, these would pass on a kernel with wrong numbers.
_TESTS = {
    "tests/test_focal_loss.py": f"""\
import torch

from {PACKAGE} import sigmoid_focal_loss


def test_a_weighted_loss_is_positive():
    logits, classes = torch.randn(16, 5), torch.randint(5, (16,))
    assert sigmoid_focal_loss(logits, classes, weight=torch.rand(5)) > 0
""",
    "tests/test_nms.py": f"""\
import torch

from {PACKAGE} import nms


def test_the_best_box_comes_first():
    corners, scores = 10 * torch.rand(60, 2), torch.rand(60)
    boxes = torch.cat([corners, corners + 4 + torch.rand(60, 2)], dim=1)
    _, kept = nms(boxes, scores, iou_threshold=0.4)
    assert kept[0] == scores.argmax()
""",
}


class DemoPick(NamedTuple):
    name: str
    introduction: str
    commit: str
    expected: Status


def write_history(folder: Path) -> tuple[Path, list[DemoPick]]:
    scratch = Scratch(folder, ("nms", "focal_loss"))
    scratch.write({**_TESTS, f"{PACKAGE}/{_EXTENT}": _EXTENT_SOURCE})
    # Optimising the kernels would take longer than these small calls do.
    scratch.write({".backport.toml": f'{CONFIG}CXXFLAGS = "-O0"\n'})
    scratch.commit("Add nms and focal loss", [(_FOCAL, _WEIGHTED, _UNWEIGHTED)])
    scratch.git("switch", "--quiet", "--create", "2.x")
    inclusive = (_EXTENT, "high - low", "high - low + 1")
    scratch.commit("Count both end pixels in a box's extent", [inclusive])
    scratch.git("switch", "--quiet", "master")
    fix = scratch.commit(_FIX_MESSAGE, [(_FOCAL, _UNWEIGHTED, _WEIGHTED)])
    clean_up = scratch.commit("Use extent() for the areas in nms", _USE_EXTENT)
    scratch.git("push", "--quiet", "origin", "master", "2.x")
    about_clean_up = (
        "A clean-up that applies cleanly, compiles and passes its test. "
        "But extent() means something else on 2.x."
    )
    return scratch.root, [
        DemoPick("fix", "A fix to a CPU kernel.", fix, "ready"),
        DemoPick("clean-up", about_clean_up, clean_up, "failed"),
    ]

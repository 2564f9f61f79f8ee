"""The ops and devices that `missing` gives a commit which replaces a word."""

import pytest

from backport.config.layout import LayoutConfig
from backport.plan.survey import label_commits
from backport.source.impact.labels import Labeller
from backport.source.ops.roles import Layout

KERNEL = """\
from lib.ops.utils import block_size

@triton.jit
def norm_kernel(x):
    '''PROSE'''
    BODY

def norm(x):
    CHECK
    norm_kernel[grid](x, block_size(x))
"""
LIBRARY = {
    "lib/__init__.py": "",
    "lib/ops/norm.py": KERNEL,
    "lib/ops/_ascend/norm.py": KERNEL,
    "lib/ops/rope.py": "from lib.ops.utils import other\n@triton.jit\ndef rope_kernel(x): other\n",
    "lib/ops/fused.py": "from .norm import norm_kernel\ndef fused(x):\n    norm_kernel[1](x)\n",
    "lib/ops/block.py": "from .norm import norm\ndef block(x):\n    norm(x)\n",
    "lib/ops/utils.py": "def block_size(x):\n    USED\ndef other(x): ...\ndef spare(x): SPARE\n",
    "lib/model.py": "from lib.ops.norm import norm\ndef run(x):\n    norm(CALL, 'not on cuda')\n",
    "csrc/cpu/shared.h": "int used() { return USED; }\nint spare() { return SPARE; }\n",
    "csrc/cpu/pool.cpp": '#include "shared.h"\nint pool(Tensor x) { return used(); }  // PROSE\n',
}
PORT = {
    "lib_ascend/__init__.py": "",
    "lib_ascend/sampler.py": (
        "@triton.jit\ndef draw_kernel(x):\n    BODY\n"
        "def draw(x):\n    draw_kernel[1](x)\n"
        "class AscendSampler:\n"
        "    def run(self, x):\n"
        "        if CUDAGraphMode.MODE:\n"
        "            torch_npu.npu_cast(\n                ARGUMENT)\n"
        "        return draw(CALL)\n"
    ),
    "lib_ascend/attention.py": (
        "class Layer:\n    def run(self):\n        torch.ops._C_ascend.top_k(CALL)\n"
    ),
    "csrc/top_k/op_kernel/top_k.cpp": "int BODY;\n",
}


@pytest.mark.parametrize(
    ("files", "path", "word", "ops", "devices"),
    [
        (LIBRARY, "lib/ops/norm.py", "BODY", "fused norm", "cuda"),
        (LIBRARY, "lib/ops/norm.py", "CHECK", "norm", ""),
        (LIBRARY, "lib/ops/norm.py", "PROSE", "", ""),
        (LIBRARY, "lib/ops/_ascend/norm.py", "BODY", "norm", "npu"),
        (LIBRARY, "lib/ops/utils.py", "USED", "norm", ""),
        (LIBRARY, "lib/ops/utils.py", "SPARE", "", ""),
        (LIBRARY, "lib/model.py", "CALL", "", ""),
        (LIBRARY, "csrc/cpu/shared.h", "USED", "pool", "cpu"),
        (LIBRARY, "csrc/cpu/shared.h", "SPARE", "", "cpu"),
        (LIBRARY, "csrc/cpu/pool.cpp", "PROSE", "", ""),
        (PORT, "lib_ascend/sampler.py", "BODY", "sampler", "npu"),
        (PORT, "lib_ascend/sampler.py", "CALL", "", ""),
        (PORT, "lib_ascend/sampler.py", "MODE", "", ""),
        (PORT, "lib_ascend/sampler.py", "ARGUMENT", "", "npu"),
        (PORT, "lib_ascend/attention.py", "CALL", "", "npu"),
        (PORT, "csrc/top_k/op_kernel/top_k.cpp", "BODY", "top_k", "npu"),
    ],
)
def test_a_commit_belongs_to_the_code_that_it_changes(project, files, path, word, ops, devices):
    project.commit("Add", files)
    sha = project.commit("Change", {path: files[path].replace(word, "NEW")})
    with project.open() as repo:
        found = label_commits(Layout(repo.tree(sha), LayoutConfig()), [sha], False)[0][sha]
    assert (sorted(found.ops), sorted(found.devices)) == (ops.split(), devices.split())


def test_an_op_that_was_removed_since_can_be_asked_for(project):
    project.fork(PORT | {"csrc/old_sum/op_kernel/sum.cpp": "int a;\n"})
    changed = project.commit("Change", {"csrc/old_sum/op_kernel/sum.cpp": "int b;\n"})
    removed = project.commit("Remove", {"csrc/old_sum/op_kernel/sum.cpp": None})
    rows = project.backport("missing", "--op", "old_sum", "--json").json["commits"]
    assert [row["sha"] for row in rows] == [changed, removed]


@pytest.mark.parametrize("content", ["def (\n", "\ufeff@triton.jit\r\ndef f(x): 1", "x = '\0"])
def test_odd_content_is_still_the_op_of_its_module(project, content):
    project.commit("Add", LIBRARY)
    sha = project.commit("Change", {"lib/ops/rope.py": content})
    with project.open() as repo:
        found = label_commits(Layout(repo.tree(sha), LayoutConfig()), [sha], False)[0][sha]
    assert list(found.ops) == ["rope"]


COLLECTION = """\
from .triton_scan import scan

@triton.jit
def shared(x): SHARED

@triton.jit
def cast_kernel(x): shared(CAST)

@triton.jit
def tile_kernel(x): shared(x)

@triton_op("lib::triton_to_fp8")
def to_fp8(x): cast_kernel[1](x)

@triton_op("lib::swizzle")
def swizzle(x): tile_kernel[1](x)

@torch.library.custom_op("lib::pool_sums")
def sums(x): return scan(WRAPPER)

@register_sharding(torch.ops.lib.pool_sums.default)
def rule(x): return RULE
"""
BINDING = """\
Tensor pool(Tensor x) {
  return OWN;
}
Tensor crop(Tensor x) {
  return OTHER;
}
TORCH_LIBRARY_IMPL(lib, CUDA, m) {
  m.impl("pool", &pool);
  m.impl("crop", &crop);
}
"""
SETUP = """\
setup(
    description="ABOUT for the GPU",
    flags={
        "cxx": [COMMON],
        "nvcc": [FLAG],
    },
)
if build_for_sm90a and RECENT:
    add()
"""
MIXED = {
    "setup.py": SETUP,
    "lib/formats/kernels.py": COLLECTION,
    "lib/formats/triton_scan.py": "@triton.jit\ndef scan_kernel(x): ...\n",
    "lib/cast/kernels.py": COLLECTION.replace("lib::", "lib::cast_"),
    "lib/testing/utils.py": "def check(x):\n    x.cuda(ARGUMENT)\n",
    "lib/move.py": "def move(x):\n    x.cuda(ARGUMENT)\n"
    + "def other(x):\n    PLAIN\n"
    + "a = 1\n" * 9,
    "csrc/cuda/pool_extension.cpp": BINDING,
    "csrc/cuda/crop.cu": "__global__ void crop_kernel() {}\n",
}
CHIPS = PORT | {
    "lib_ascend/cache.py": (
        "def size(x):\n"
        "    if chip() == AscendDeviceType.A5:\n        x = ENUM\n"
        "    if is_310p():\n        x = CALL\n"
        "    if ascend_config.is_on or x == KVDeviceType.HOST:\n        x = OPTION\n"
    )
}
EXPORTS = LIBRARY | {"lib/ops/__init__.py": "from .SOURCE import norm\nfrom .rope import NAME_2\n"}


def _labels(project, before, change):
    project.commit("Add", before)
    sha = project.commit("Change", change)
    with project.open() as repo:
        found = label_commits(Layout(repo.tree(sha), LayoutConfig()), [sha], False)[0][sha]
    return " ".join(sorted(found.ops)), " ".join(sorted(found.devices))


@pytest.mark.parametrize(
    ("files", "path", "word", "ops", "devices"),
    [
        (MIXED, "lib/formats/kernels.py", "CAST", "to_fp8", "cuda"),
        (MIXED, "lib/formats/kernels.py", "SHARED", "swizzle to_fp8", "cuda"),
        (MIXED, "lib/cast/kernels.py", "CAST", "cast", "cuda"),
        (MIXED, "lib/formats/kernels.py", "WRAPPER", "scan", ""),
        (MIXED, "lib/formats/kernels.py", "RULE", "scan", ""),
        (MIXED, "csrc/cuda/pool_extension.cpp", "OWN", "pool", "cuda"),
        (MIXED, "csrc/cuda/pool_extension.cpp", "OTHER", "crop", "cuda"),
        (MIXED, "setup.py", "ABOUT", "", ""),
        (MIXED, "setup.py", "COMMON", "", ""),
        (MIXED, "setup.py", "RECENT", "", "cuda"),
        (MIXED, "setup.py", "FLAG", "", "cuda"),
        (MIXED, "lib/testing/utils.py", "ARGUMENT", "", ""),
        (CHIPS, "lib_ascend/cache.py", "ENUM", "", "npu"),
        (CHIPS, "lib_ascend/cache.py", "CALL", "", "npu"),
        (CHIPS, "lib_ascend/cache.py", "OPTION", "", ""),
        (EXPORTS, "lib/ops/__init__.py", "SOURCE", "norm", ""),
        (EXPORTS, "lib/ops/__init__.py", "NAME", "", ""),
    ],
)
def test_a_file_of_many_things_counts_for_the_one_changed(project, files, path, word, ops, devices):
    assert _labels(project, files, {path: files[path].replace(word, "norm")}) == (ops, devices)


@pytest.mark.parametrize(("word", "devices"), [("absent", ""), ("PLAIN", ""), ("ARGUMENT", "cuda")])
def test_a_moved_module_has_only_the_devices_of_its_changed_lines(project, word, devices):
    moved = {"lib/move.py": None, "lib/new/place.py": MIXED["lib/move.py"].replace(word, "NEW")}
    assert _labels(project, MIXED, moved) == ("", devices)


@pytest.mark.parametrize(("op", "count"), [("formats", 1), ("to_fp8", 1), ("crop", 0)])
def test_a_collection_of_ops_can_be_asked_for_by_either_name(project, op, count):
    project.fork(MIXED)
    project.commit("Change", {"lib/formats/kernels.py": COLLECTION.replace("CAST", "NEW")})
    assert len(project.backport("missing", "--op", op, "--json").json["commits"]) == count


def test_labels_are_kept_when_the_source_moves(project, monkeypatch):
    project.commit("Add", LIBRARY)
    path = "lib/ops/norm.py"
    first = project.commit("Change", {path: LIBRARY[path].replace("BODY", "pass")})
    second = project.commit("Again", {path: LIBRARY[path]})
    read, label = [], Labeller.label
    monkeypatch.setattr(Labeller, "label", lambda *args: read.append(args[1]) or label(*args))
    for shas in ([first], [first, second]):
        with project.open() as repo:
            found, _ = label_commits(Layout(repo.tree(shas[-1]), LayoutConfig()), shas, False)
        assert [found[sha].ops["norm"] for sha in shas] == [{"cuda"}] * len(shas)
    assert read == [first, second]

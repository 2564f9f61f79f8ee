import pytest

from backport.config.layout import LayoutConfig
from backport.source.ops.roles import Layout

DISPATCHED = {
    "lib/ops/__init__.py": "",
    "lib/ops/psa_mask.py": "ext_module.psamask_forward(x)\n",
    "lib/ops/voxelize.py": "def voxelize(x):\n    ext_module.hard_voxelize_forward(x)\n",
    "lib/ops/nms.py": "ext_module.nms(x)\next_module.nms_rotated(x)\n",
    "lib/ops/corner_pool.py": "def corner_pool(x):\n    return x\n",
    "lib/ops/csrc/torch/pybind.cpp": 'm.def("softnms", &softnms);\n',
    "lib/ops/csrc/torch/nms.cpp": "Tensor nms_impl(Tensor x) {}\nTensor softnms(Tensor x) {}\n",
    "lib/ops/csrc/torch/nms_rotated.cpp": "",
    "lib/ops/csrc/torch/psamask.cpp": "",
    "lib/ops/csrc/torch/voxelization.cpp": "void hard_voxelize_forward(Tensor x) {}\n",
    "lib/ops/csrc/torch/cpu/nms.cpp": "",
    "lib/ops/csrc/torch/cpu/voxelization.cpp": "",
    "lib/ops/csrc/torch/cuda/cudabind.cpp": "",
    "lib/ops/csrc/torch/cuda/nms_cuda.cu": "",
    "lib/ops/csrc/torch/cuda/nms_rotated_cuda.cu": "",
    "lib/ops/csrc/torch/mlu/nms_mlu.cpp": "",
    "lib/ops/csrc/torch/mps/nms_mps.mm": "",
    "lib/ops/csrc/torch/npu/psa_mask_npu.cpp": "",
    "lib/ops/csrc/torch/npu/suppress_npu.cpp": "REGISTER_NPU_IMPL(nms_impl, suppress_npu);\n",
    "lib/ops/csrc/common/cuda/nms_cuda_kernel.cuh": "",
    "lib/ops/csrc/common/npu_helper.hpp": "",
    "lib/models/nms.py": "",
    "tests/test_ops/test_psa_mask.py": "",
    "tests/test_ops/test_voxelize.py": "",
    "docs/nms.md": "",
    "setup.py": "",
}
LIBRARY = {
    "vis/ops/boxes.py": "def nms(x):\n    return torch.ops.vis.nms(x)\n",
    "vis/ops/deform_conv.py": "torch.ops.vis.deform_conv2d(x)\n",
    "vis/ops/_utils.py": "",
    "vis/csrc/ops/nms.cpp": "",
    "vis/csrc/ops/nms.h": "",
    "vis/csrc/ops/deform_conv2d.cpp": "",
    "vis/csrc/ops/autocast/nms_kernel.cpp": "",
    "vis/csrc/ops/cpu/nms_kernel.cpp": "",
    "vis/csrc/ops/cuda/nms_kernel.cu": "",
    "vis/csrc/ops/cuda/deform_conv2d_kernel.cu": "",
    "vis/csrc/ops/cuda/cuda_helpers.h": "",
    "vis/csrc/io/decoder.cpp": "",
}
SPLIT = {
    "ops/focal_loss.py": "",
    "ops/reference/focal_loss.py": "",
    "ops/build/toolchain.py": "",
    "kernels/common/focal_loss.h": "",
    "kernels/cpu/focal_loss.cpp": 'library.impl("sigmoid_loss", TORCH_BOX(&forward));\n',
    "kernels/cuda/focal_loss.cu": "",
    "kernels/npu/focal_loss.cpp": "",
    "kernels/npu/cann.cpp": "",
}
SMALL = {
    "setup.py": "from torch.utils import cpp_extension\n",
    "pkg/api.py": "def shift(x):\n    return _C.myshift(x)\n",
    "csrc/bindings.cpp": 'm.def("myshift", &roll_left);\n',
    "csrc/shift.cpp": "Tensor roll_left(Tensor x) {\n  x.data_ptr<float>();\n}\n",
    "csrc/shift_cuda.cu": "",
    "csrc/scale.cpp": "Tensor scale(Tensor x) { return x * 2; }\n",
    "csrc/pad.cpp": '#include "torch_npu/csrc/framework/OpCommand.h"\n',
    "csrc/blur/kernel.cu": "",
    "csrc/moe/top_k/op_kernel/tiling.cpp": "",
    "csrc/third_party/cub/scan.cu": "",
    "tests/test_shift.py": "",
}


@pytest.fixture
def layout_of(project):
    with project.open() as repo:
        yield lambda files, **config: Layout(
            repo.tree(project.commit("Add files", files)), LayoutConfig(**config)
        )


def roles(layout, prefix, names):
    found = {name: layout.role(prefix + name) for name in names}
    return {name: (r.kind, " ".join(sorted(r.ops)), r.device) for name, r in found.items()}


def test_a_dispatcher_with_a_folder_per_device(layout_of):
    layout = layout_of(DISPATCHED)
    assert layout.ops == {"nms", "nms_rotated", "psa_mask", "voxelization", "corner_pool"}
    assert layout.devices("nms") == {"cpu", "cuda", "mlu", "mps", "npu"}
    expected = {
        "nms.py": ("wrapper", "nms nms_rotated", None),
        "voxelize.py": ("wrapper", "voxelization", None),
        "csrc/torch/pybind.cpp": ("binding", "", None),
        "csrc/torch/psamask.cpp": ("binding", "psa_mask", None),
        "csrc/torch/cuda/cudabind.cpp": ("binding", "", "cuda"),
        "csrc/torch/cuda/nms_rotated_cuda.cu": ("kernel", "nms_rotated", "cuda"),
        "csrc/torch/npu/suppress_npu.cpp": ("kernel", "nms", "npu"),
        "csrc/common/cuda/nms_cuda_kernel.cuh": ("kernel", "nms", "cuda"),
        "csrc/common/npu_helper.hpp": ("kernel", "", "npu"),
    }
    assert roles(layout, "lib/ops/", expected) == expected
    expected = {
        "tests/test_ops/test_psa_mask.py": ("test", "psa_mask", None),
        "tests/test_ops/test_voxelize.py": ("test", "voxelization", None),
        "lib/models/nms.py": ("other", "", None),
        "docs/nms.md": ("docs", "", None),
        "setup.py": ("build", "", None),
    }
    assert roles(layout, "", expected) == expected


def test_functions_lead_to_their_ops(layout_of):
    layout = layout_of(DISPATCHED)
    expected = {
        "nms_forward": "nms",
        "nms_rotated": "nms_rotated",
        "lib::nms_rotated_backward.default": "nms_rotated",
        "psamask_backward": "psa_mask",
        "PSAMaskFunction": "psa_mask",
        "softnms": "nms",
        "hard_voxelize_forward": "voxelization",
        "voxelize": "voxelization",
        "get_compiler_version": None,
    }
    assert {name: layout.op_of(name) for name in expected} == expected


def test_a_torch_library_beside_other_native_code(layout_of):
    layout = layout_of(LIBRARY)
    assert layout.ops == {"nms", "deform_conv2d"}
    expected = {
        "ops/boxes.py": ("wrapper", "nms", None),
        "ops/deform_conv.py": ("wrapper", "deform_conv2d", None),
        "csrc/ops/nms.h": ("binding", "nms", None),
        "csrc/ops/autocast/nms_kernel.cpp": ("binding", "nms", None),
        "csrc/ops/cpu/nms_kernel.cpp": ("kernel", "nms", "cpu"),
        "csrc/ops/cuda/cuda_helpers.h": ("kernel", "", "cuda"),
    }
    assert roles(layout, "vis/", expected) == expected


@pytest.mark.parametrize("installed", [False, True])
def test_ops_and_kernels_in_separate_folders(layout_of, installed):
    def place(path):
        if not installed:
            return path
        return "my_" + path if path.startswith("ops/") else "my_ops/" + path

    layout = layout_of({place(path): text for path, text in SPLIT.items()})
    assert layout.ops == {"focal_loss"}
    assert layout.devices("focal_loss") == {"cpu", "cuda", "npu"}
    assert len(layout.files("focal_loss")) == 6
    assert layout.op_of("softmax_focal_loss_backward") == "focal_loss"
    assert layout.op_of("my_ops::sigmoid_loss") == "focal_loss"


def test_a_small_project_with_one_flat_folder(layout_of):
    layout = layout_of(SMALL)
    assert {op: layout.devices(op) for op in layout.ops} == {
        "shift": {"cpu", "cuda"},
        "scale": {"cpu"},
        "pad": {"npu"},
        "blur": {"cuda"},
        "top_k": {"npu"},
    }
    assert layout.op_of("myshift") == "shift"
    assert layout.role("pkg/api.py").ops == {"shift"}


def test_sources_beside_setup_py_count_only_in_a_torch_extension(layout_of):
    assert not layout_of({"setup.py": "import setuptools\n", "src/loops.cpp": ""}).ops
    assert layout_of({"setup.py": "from torch.utils import cpp_extension\n"}).ops == {"loops"}


def test_helpers_beside_kernels_are_no_ops(layout_of):
    layout = layout_of(
        {
            "csrc/blur.cu": "__global__ void blur(float* x) {}\n",
            "csrc/fused_norm/fused_norm_f16.cu": "__global__ void norm() {}\n",
            "csrc/fused_norm/settings.h": "",
            "csrc/Logger.cpp": "void Logger::write(char* text) {}\n",
            "csrc/OptionsManager.cpp": "bool OptionsManager::has(const Tensor& x) {}\n",
        }
    )
    assert layout.ops == {"blur", "fused_norm"}
    assert layout.role("csrc/fused_norm/settings.h").ops == {"fused_norm"}


def test_config_overrides_names_and_devices(layout_of):
    layout = layout_of(
        SMALL | {"vendor_chip/roll.kern": ""},
        ops={"roll": ["csrc/shift*", "**/roll.kern"]},
        devices={"tpu": ["vendor_chip"], "npu": ["csrc/scale.cpp"]},
    )
    assert "shift" not in layout.ops
    assert layout.devices("roll") == {"cpu", "cuda", "tpu"}
    assert layout.devices("scale") == {"npu"}
    assert layout.op_of("myshift") == "roll"

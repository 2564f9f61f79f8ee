"""The devices that kernels are written for, and how code names them."""

from msgspec import Struct


class Device(Struct, frozen=True):
    name: str
    words: str = ""
    """Other words for it in names and paths."""
    torch_type: str | None = None
    """The module of torch that finds it, which is also `tensor.device.type`. None: never run."""
    headers: str = ""
    """A pattern for the headers that only its code includes."""
    parts: str = ""
    """The names of folders that hold parts of one op, which is named by the folder above."""
    hints: str = ""
    """A pattern for the names of its chips and kernel languages, in lower case."""
    driver_tool: str | None = None
    needs: str = ""
    """What torch needs in order to use it."""


_DEVICES = (
    Device("cpu", hints=r"x86|aarch64|arm64|avx\d*|sse\d|neon|sve|amx|vnni|mkldnn|kleidi(?:ai)?"),
    Device(
        "cuda",
        "cudacc cudabind cudnn cublas nvcc gpu",
        "cuda",
        headers=r"(?:ATen|c10)/cuda/|^cuda\w*\.h|^cu(?:blas|dnn|sparse)",
        hints=r"sm_?\d{2,3}a?|sm_at_least|cute(?:dsl)?|cutile|cutlass|hopper|blackwell",
        driver_tool="nvidia-smi",
        needs="a CUDA build of torch",
    ),
    # torch calls it cuda, but another compiler builds it: a pass on one says nothing of the other.
    Device(
        "rocm",
        "hip hipcc",
        "cuda",
        headers=r"(?:^|ATen/|c10/)hip/",
        hints=r"mi\d{3}x?|gfx\d+|e\dm\dfnuz|flydsl",
        driver_tool="rocm-smi",
        needs="a ROCm build of torch",
    ),
    Device(
        "npu",
        "npubind ascend ascendc cann aclnn",
        "npu",
        headers=r"torch_npu/|kernel_operator\.h|acl/|aclnn",
        parts="op_kernel op_kernel_aicpu op_host op_api op_graph",
        driver_tool="npu-smi",
        needs="torch_npu, with CANN's set_env.sh",
    ),
    Device("mlu", torch_type="mlu"),
    Device("musa", "musabind", "musa"),
    Device("xpu", "sycl", "xpu"),
    *map(Device, ("mps", "xla", "hpu", "ipu", "dipu", "mtia", "vulkan")),
)
DEVICES = {device.name: device for device in _DEVICES}
DEVICE_OF_WORD = {word: d.name for d in _DEVICES for word in (d.name, *d.words.split())}
DEVICE_OF_PART = {folder: d.name for d in _DEVICES for folder in d.parts.split()}


def torch_type(name: str) -> str:
    """Return what torch calls a device."""
    return (DEVICES[name].torch_type if name in DEVICES else None) or name

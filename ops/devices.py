"""Which devices can run the kernels in this process."""

import torch

IS_CUDA_AVAILABLE: bool = torch.version.cuda is not None and torch.cuda.is_available()
# torch imports torch_npu by itself where it is installed, and that adds `torch.npu`.
IS_NPU_AVAILABLE: bool = "npu" in vars(torch) and vars(torch)["npu"].is_available()

BACKENDS = ("cpu", "cuda", "npu")


def available_backends() -> list[str]:
    """The backends that can run here."""
    present = {"cpu": True, "cuda": IS_CUDA_AVAILABLE, "npu": IS_NPU_AVAILABLE}
    return [backend for backend in BACKENDS if present[backend]]

"""torch's own functions for CUDA's devices and streams work as on a machine with one GPU."""

import pytest

from tests.support.stand_in import python_on_stand_in

pytestmark = pytest.mark.slow

CODE = """
#include <c10/cuda/CUDAGuard.h>

extern "C" int set_device(int index) { return c10::cuda::MaybeSetDevice(index); }
extern "C" int exchange(int index) try {
  return c10::cuda::ExchangeDevice(index);
} catch (const c10::Error&) {
  return -1;
}
extern "C" int guard(int index) try {
  c10::cuda::CUDAGuard guard(index);
  return c10::cuda::getCurrentCUDAStream().device_index();
} catch (const c10::Error&) {
  return -1;
}
"""
SCRIPT = """
import ctypes, subprocess, sys
from torch.utils.cpp_extension import include_paths, library_paths

flags = [*(f"-I{each}" for each in include_paths()), *(f"-L{each}" for each in library_paths())]
made = sys.argv[1] + ".so"
command = ["nvcc", "-shared", "-std=c++20", sys.argv[1], *flags, "-lc10", "-o", made]
subprocess.run(command, check=True)
library = ctypes.CDLL(made)
for function in (library.set_device, library.exchange, library.guard):
    print(function(0), function(1))
"""


def test_only_the_first_device_can_be_chosen(tmp_path):
    (file := tmp_path / "devices.cu").write_text(CODE)
    printed = python_on_stand_in("-c", SCRIPT, file, device="cuda")
    assert printed.splitlines() == ["0 101", "0 -1", "0 -1"]  # 101 is cudaErrorInvalidDevice.

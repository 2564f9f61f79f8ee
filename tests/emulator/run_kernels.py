"""Runs on the emulator. Builds kernels.cu in a folder, and prints what each of its cases did."""

import ctypes
import json
import subprocess
import sys
from pathlib import Path

import backport_cuda
import torch

OTHER_FILE = """
__device__ float constant() { return 2; }
__global__ void other_kernel(float* x) { x[0] = constant(); }
extern "C" int other_function(float* x) { other_kernel<<<1, 1>>>(x); return 0; }
"""
folder, names = Path(sys.argv[1]), sys.argv[2:]
(folder / "other.cu").write_text(OTHER_FILE)
sources = [Path(__file__).with_name("kernels.cu"), folder / "other.cu"]
subprocess.run(["nvcc", "-shared", *sources, "-o", folder / "cases.so"], check=True)
library = ctypes.CDLL(str(folder / "cases.so"))


def address(tensor):
    return ctypes.c_void_p(tensor.data_ptr())


def run(name, is_reversed):
    x = torch.arange(256.0, device="cpu" if name == "from_host" else "cuda")
    backport_cuda.reverse_threads(is_reversed)
    with backport_cuda.recording() as seen:
        error = getattr(library, name)(address(x))
    return {"values": x.tolist(), "error": error, **vars(seen)}


def narrow_floats_round_as_torchs():
    torch.manual_seed(0)
    anything = torch.randint(-(2**31), 2**31, (20000,), dtype=torch.int32).view(torch.float32)
    halves = torch.arange(-(2**15), 2**15).short().view(torch.float16).float()
    ties = (halves[1:] + halves[:-1]) / 2
    x = torch.cat([anything, halves, ties, torch.tensor([65519.0, 65520.0])]).cuda()
    half, bfloat, back = x.half(), x.bfloat16(), x.new_empty(len(x), 2)
    expected = torch.stack([half.float(), bfloat.float()], 1)
    library.narrow(*map(address, (x, half.zero_(), bfloat.zero_(), back)), len(x))
    found = (back, torch.stack([half.float(), bfloat.float()], 1))
    return all(torch.allclose(each, expected, 0, 0, equal_nan=True) for each in found)


def launches_until_stopped():
    x = torch.zeros(256, device="cuda")
    with backport_cuda.recording() as seen:
        launches = library.endless(address(x))
    return {"launches": launches, "goes_on": run("atomic", False)["values"][0], **vars(seen)}


results = {name: [run(name, False), run(name, True)] for name in names}
results["endless"] = launches_until_stopped()
print(json.dumps(results | {"narrow": narrow_floats_round_as_torchs()}))

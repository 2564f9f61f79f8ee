"""CUDA code runs without a GPU, and its row says no more than the emulator showed."""

import shutil

import pytest

from tests.parity import toy

pytestmark = pytest.mark.slow

SETUP = """\
import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

sources = ["csrc/module.cpp", "csrc/cuda/mirror.cu", "csrc/cuda/sort.cu"]
extensions = [CUDAExtension("lib._C", sources)] if torch.cuda.is_available() else []
setup(name="lib", ext_modules=extensions, cmdclass={"build_ext": BuildExtension})
"""
# It needs none of torch's headers, which are slow to compile.
MODULE = """\
#include <Python.h>
#include <stdexcept>

void launch_mirror(float* x, int count);
void launch_sort(float* x, int count);

template <void (*launch)(float*, int)>
static PyObject* call(PyObject*, PyObject* x) try {
  auto* data = (float*)PyLong_AsVoidPtr(PyObject_CallMethod(x, "data_ptr", 0));
  launch(data, PyLong_AsLong(PyObject_CallMethod(x, "numel", 0)));
  Py_RETURN_NONE;
} catch (const std::exception& error) {
  return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
}

static PyMethodDef methods[] = {
    {"mirror", call<launch_mirror>, METH_O}, {"sort", call<launch_sort>, METH_O}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", 0, -1, methods};
PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&module); }
"""
KERNEL = """\
#include "helpers.cuh"

__global__ void mirror_kernel(float* x, int count) {
  __shared__ float tile[1024];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  BODY
}

void launch_mirror(float* x, int count) { mirror_kernel<<<1, count>>>(x, count); }
"""
OLD = "x[threadIdx.x] = tile[count - 1 - threadIdx.x];"
NEW = f"tile[threadIdx.x] += 1;\n  wait_for_block();\n  {OLD}"
HELPERS = "__device__ inline void wait_for_block() { __syncthreads(); }\n"
WRAPPER = """\
def NAME(x):
    from lib import _C

    x = x.float().flatten()[:1024].clone()
    _C.NAME(x)
    return x
"""
TEST = """\
import pytest
import torch

from lib.ops.NAME import NAME


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_it():
    assert NAME(torch.rand(8).cuda()).is_cuda
"""
FILES = {
    "setup.py": SETUP,
    ".gitignore": "build/\n*.so\n",
    "csrc/module.cpp": MODULE,
    "csrc/cuda/mirror.cu": KERNEL.replace("BODY", OLD),
    "csrc/cuda/helpers.cuh": HELPERS,
    # The emulator cannot build this op, and a pick of the other does not need it.
    "csrc/cuda/sort.cu": "#include <cub/cub.cuh>\n\nvoid launch_sort(float*, int) {}\n",
    "lib/__init__.py": "",
    **{f"lib/ops/{op}.py": WRAPPER.replace("NAME", op) for op in ("mirror", "sort")},
    **{f"tests/test_{op}.py": TEST.replace("NAME", op) for op in ("mirror", "sort")},
}


@pytest.fixture
def pick(project, monkeypatch):
    toy.start_quickly(monkeypatch)
    toy.search_briefly(project)

    def run(body=NEW, helpers=None, size=8):
        test = TEST.replace("NAME", "mirror").replace("rand(8)", f"rand({size})")
        project.fork(FILES | {"tests/test_mirror.py": test})
        if helpers:
            project.commit("Wait otherwise", {"csrc/cuda/helpers.cuh": helpers}, on="2.x")
        sha = project.commit("Fix", {"csrc/cuda/mirror.cu": KERNEL.replace("BODY", body)})
        return project.backport("pick", sha, "--no-push", "--json").target

    return run


def test_a_right_kernel_is_emulated_and_mergeable(pick):
    target = pick()
    row = toy.rows(target)["mirror", "cuda"]
    assert (row["result"], row["stand_in"], row["accepted"]) == ("compiled", "emulated", True)
    assert target["mergeable"] and {part["evidence"] for part in target["parts"]} == {"stand-in"}
    outcomes = {test["id"].partition("::")[0]: test["outcome"] for test in target["tests"]}
    assert outcomes == {"tests/test_mirror.py": "passed", "tests/test_sort.py": "skipped"}


def test_a_lost_barrier_fails(pick):
    row = toy.rows(pick(helpers=HELPERS.replace("__syncthreads();", "")))["mirror", "cuda"]
    assert (row["result"], row["stand_in"], row["drift"]) == ("failed", "emulated", False)


def test_a_call_that_is_too_large_is_compared_in_a_smaller_form(pick):
    slow = "for (int i = 0; i < count * count / 2; ++i) x[threadIdx.x] += tile[i % count] / 1e4f;"
    row = toy.rows(pick(slow, size=1024))["mirror", "cuda"]
    assert (row["stand_in"], row["accepted"]) == ("emulated", True)
    assert row["calls"] > 1


def test_ptx_that_only_the_release_branch_has_is_not_the_picks_failure(pick):
    target = pick(helpers=HELPERS.replace("__syncthreads()", 'asm volatile("bar.sync 0;")'))
    assert target["status"] == "needs-review"
    assert "the emulator cannot run inline PTX" in " ".join(target["reasons"])


def test_a_branch_for_another_architecture_has_no_evidence(pick):
    target = pick(f"#if __CUDA_ARCH__ < 700\n  tile[0] = 0;\n#endif\n  {NEW}")
    assert not target["mergeable"] and "another architecture" in " ".join(target["reasons"])


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_code_that_the_emulator_compiles_and_nvcc_refuses_fails(pick):
    target = pick(f"wait_for_block();\n  {OLD}", helpers="inline void wait_for_block() {}\n")
    row = toy.rows(target)["mirror", "cuda"]
    assert row["result"] == "failed" and "__host__ function" in row["detail"]

"""Differences in C-like code, and whether a device's code is identical."""

import pytest

from backport.config import Config
from backport.config.verify import ParityConfig
from tests.compare.conftest import replaced

COMMON = """\
#pragma once
#include "deep.h"
#define TWICE(x) ((x) * 2)
#define CALL(name) name##_step()
#ifdef FAST
constexpr int kWidth = 32;
#else
constexpr int kWidth = 64;
#endif
enum class Mode { kSum = 1, kMax };
using Index = int;
namespace lib {
struct Point {
  float x, y;
  Point() : x{5}, y{6} {}
  float norm() const { return x * x; }
  float unused_method() const { return y - 7; }
  float operator[](int i) const { return i + 8; }
};
inline Point operator+(Point a, Point b) { a.x += 9; return a; }
template <typename T> T clamp(T v, T low = 10) { return deep(v) + low; }
template <> inline char clamp<char>(char v, char low) { return 11; }
inline int first_step() { return 12; }
inline int unused(int n) { return n + 13; }
}  // namespace lib
int linked(int n, int by = 14);
"""
KERNEL = """\
#include "common/common.h"
using namespace lib;
static const float kGains[] = {
#include "gains.def"
};
__global__ void __launch_bounds__(256) scale_kernel(float* x, Mode mode) {
  Point p = Point() + Point();
  Index i = TWICE(kWidth) + CALL(first);
  x[i] = clamp(p.norm() + p[0]) * kGains[0] * linked(1) * PICK;
}
void scale_cuda(float* x) { scale_kernel<<<1, 15>>>(x, Mode::kSum); }
"""
SETUP = """\
from setuptools import setup
flags = {"cxx": ["-Wall"], "nvcc": ["-O2"]}
macros = [("UNREAD", "1")]
"""
FILES = {
    "setup.py": SETUP,
    "csrc/common/common.h": COMMON,
    "csrc/common/deep.h": "template <class T> T deep(T v) { return v + 16; }\n",
    "csrc/common/linked.cpp": "int linked(int n, int by) { return n * 17; }\n",
    "csrc/cuda/gains.def": "18, 1\n",
    "csrc/cuda/scale.cu": KERNEL,
    "csrc/cuda/scale_backward.cu": "void scale_backward_cuda(float* x) { x[0] = 19; }\n",
    "csrc/cuda/other.cu": "void other_cuda(float* x) { x[0] = 20; }\n",
    "csrc/cpu/scale.cpp": "void scale_cpu(float* x) { x[0] = 21; }\n",
    "csrc/bind.cpp": "void scale_cuda(float*);\nvoid other_cuda(float*);\n"
    'PYBIND11_MODULE(_C, m) {\n  m.def("scale", &scale_cuda, py::arg("x") = 22);\n'
    '  m.def("other", &other_cuda, "23");\n}\n',
    "lib/ops/scale.py": "from lib import _C\n\n\ndef scale(x):\n    return _C.scale(x + 24)\n",
}


def identical(comparison):
    return {each.device: each.identical for each in comparison.devices}


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("(x) * 2", "(x) * 3", "TWICE"),
        ("TWICE(x)", "TWICE (x)", "TWICE"),
        ("= 64", "= 128", "kWidth"),
        ("#ifdef FAST", "#ifndef FAST", "kWidth"),
        ("kSum = 1", "kSum = 2", "Mode"),
        ("Index = int", "Index = short", "Index"),
        ("float x, y;", "float y, x;", "Point"),
        ("x{5}", "x{4}", "Point::Point"),
        ("x * x", "x * y", "Point::norm"),
        ("i + 8", "i - 8", "Point::operator []"),
        ("+= 9", "-= 9", "operator +"),
        ("low = 10", "low = 0", "clamp"),
        ("return 11", "return 1", "clamp"),
        (
            "inline int first",
            "inline float clamp(float v) { return 0; }\ninline int first",
            "clamp",
        ),
        ("return 12", "return 1", "first_step"),
        ("by = 14", "by = 1", "linked"),
        ("v + 16", "v + 1", "deep"),
        ("n * 17", "n * 1", "linked"),
        ("18, 1", "1, 18", "gains.def"),
        ('"-O2"', '"-O2", "--use_fast_math"', "compiler flags"),
        ('("UNREAD", "1")', '("FAST", None)', "compiler flags"),
    ],
)
def test_what_the_change_uses_is_named_and_the_device_is_not_identical(compared, old, new, name):
    found = compared(FILES, (old, new))
    assert [(each.name, each.commits) for each in found.differences] == [(name, [compared.cause])]
    assert identical(found) == {"cuda": False}


@pytest.mark.parametrize(
    "edit",
    [
        ("<<<1, 15>>>", "<<<1, 16>>>"),
        ("= 19", "= 1"),
        ("= 22", "= 2"),
        ("using namespace lib;", "using namespace lib;\nusing namespace std;"),
        ("#pragma once", "#pragma once\n#pragma pack(1)"),
        {"csrc/cuda/scale_tiles.json": "{}", "csrc/cuda/scale.json": "{}"},
    ],
    ids=str,
)
def test_the_rest_of_the_op_counts_for_identical_but_is_no_difference(compared, edit):
    found = compared(FILES, edit)
    assert (found.differences, identical(found)) == ([], {"cuda": False})
    assert found.devices[0].reason


@pytest.mark.parametrize(
    "edit",
    [
        ("n + 13", "n + 1"),
        ("y - 7", "y - 1"),
        ("= 20", "= 2"),
        ("= 21", "= 2"),
        ('"23"', '"2"'),
        ("{ return v + 16; }", "{\n  // Why.\n  return v /* more */ +\n 16;\n}"),
        ("((x) * 2)", "\\\n  ((x)*2)"),
        ('"-Wall"', '"-Wall", "-g"'),
        ('"UNREAD", "1"', '"UNREAD", "2"'),
        {
            "csrc/common/common.h": COMMON.replace("using Index = int;\n", "")
            + "using Index = int;\n"
        },
        {"csrc/common/deep.h": None, "csrc/common/math.h": FILES["csrc/common/deep.h"]}
        | replaced(FILES, "deep.h", "math.h"),
        {"csrc/cuda/scale.cu": None, "csrc/cuda/scale_kernel.cu": KERNEL},
    ],
    ids=lambda edit: str(edit)[:40],
)
def test_what_is_no_difference(compared, edit):
    found = compared(FILES, edit)
    assert (found.differences, identical(found)) == ([], {"cuda": True})


@pytest.mark.parametrize(
    ("path", "device", "code"),
    [
        (
            "csrc/add/op_kernel/add.cpp",
            "npu",
            'extern "C" __global__ __aicore__ void add(GM_ADDR x)',
        ),
        ("csrc/add.mlu", "mlu", "__nram__ char buffer[64];\n__mlu_global__ void add(void *x)"),
        ("csrc/add.mu", "musa", "template <typename T>\n__global__ void add(T *x)"),
        ("csrc/add.metal", "mps", "kernel void add(device float* x [[buffer(0)]])"),
    ],
)
def test_dialects(compared, path, device, code):
    files = {
        path: f'#include "tile.h"\n{code} {{ x[tile()] = PICK; }}\n',
        "csrc/tile.h": "inline int tile() { return 8; }\n",
    }
    found = compared(files, ("8", "16"))
    assert ([each.name for each in found.differences], identical(found)) == (
        ["tile"],
        {device: False},
    )


def test_a_header_sees_what_its_includer_defines(compared):
    files = {
        "csrc/cuda/pad.cuh": "__global__ void pad(int* x) { x[BLOCK] = PICK; }\n",
        "csrc/cuda/pad.cu": '#define BLOCK 64\n#include "pad.cuh"\nvoid run() { pad(0); }\n',
    }
    found = compared(files, ("64", "32"))
    assert ([each.name for each in found.differences], identical(found)) == (
        ["BLOCK"],
        {"cuda": False},
    )


def test_a_dispatcher_leads_to_each_registered_kernel_but_a_device_only_to_its_own(compared):
    impl = "void pad_impl();\nvoid pad_{0}() {{ {1}; }}\nREGISTER_IMPL(pad_impl, {2}, pad_{0});\n"
    files = {
        "csrc/pad.cpp": "void pad_impl() { DISPATCH(pad_impl); }\n",
        "csrc/cuda/pad.cu": impl.format("cuda", "PICK", "CUDA"),
        "csrc/npu/pad.cpp": impl.format("npu", "run(1)", "NPU"),
    }
    found = compared(files, ("run(1)", "run(2)"))
    assert (found.differences, identical(found)) == ([], {"cuda": True})
    files = (
        replaced(files, "PICK", "0")
        | replaced(files, "DISPATCH(pad_impl)", "DISPATCH(pad_impl, PICK)")
        | replaced(files, "run(1)", "run(1)")
    )
    assert [each.name for each in compared(files, ("run(1)", "run(2)")).differences] == ["pad_npu"]


def test_flags_of_cmake_count_only_for_their_device(compared):
    cmake = 'set(CMAKE_CUDA_FLAGS "-O2")\nif(WITH_NPU)\n  add_compile_options(-O1)\nendif()\n'
    files = FILES | {"CMakeLists.txt": cmake}
    assert identical(compared(files, ("-O1", "-O3"))) == {"cuda": True}
    assert identical(compared(files, ('FLAGS "-O2', 'FLAGS "-O2 --fmad=false'))) == {"cuda": False}


def test_a_submodule_that_the_code_includes_is_a_difference(compared, project):
    def pin(digit):
        (project.root / "third_party/cutlass").mkdir(parents=True, exist_ok=True)
        project.git(
            "update-index", "--add", "--cacheinfo", f"160000,{digit * 40},third_party/cutlass"
        )
        return project.commit("Update cutlass")

    pin("1")
    fork = project.fork
    project.fork = lambda files: (fork(files), pin("2"))
    found = compared({"csrc/a.cu": "#include <cutlass/gemm.h>\nvoid a() { PICK; }\n"}, {"b.md": ""})
    assert [each.name for each in found.differences] == ["third_party/cutlass"]
    assert identical(found) == {"cuda": False}


@pytest.mark.parametrize(
    ("edit", "parity", "accepted"),
    [
        (("= 20", "= 2"), ParityConfig(accept_identical=True), True),
        (("= 20", "= 2"), ParityConfig(), False),
        (("= 20", "= 2"), ParityConfig(accept_identical=True, require_devices=["cuda"]), False),
        (("x + 24", "x + 2"), ParityConfig(accept_identical=True), False),
    ],
)
def test_an_identical_device_is_accepted_only_if_asked_for_and_its_python_is_the_same(
    compared, edit, parity, accepted
):
    [cuda] = compared(FILES, edit, config=Config(parity=parity)).devices
    assert (cuda.identical, cuda.accepted) == (True, accepted)


def test_a_branch_that_only_another_devices_build_compiles_does_not_count(compared):
    setup = 'if has_mlu():\n    macros = [("WITH_MLU", None)]\nelif has_cuda():\n    pass\n'
    dispatcher = "void pad_cuda();\nvoid pad() {\n#ifdef WITH_MLU\na(1);\n#endif\npad_cuda();\n}\n"
    files = {"csrc/pad.cpp": dispatcher, "csrc/cuda/pad.cu": "void pad_cuda() { PICK; }\n"}
    assert identical(compared(files | {"setup.py": setup}, ("a(1)", "a(2)"))) == {"cuda": True}
    both = setup.replace("elif", "if")
    assert identical(compared(files | {"setup.py": both}, ("a(1)", "a(2)"))) == {"cuda": False}


def test_code_that_runs_as_a_linked_unit_loads_counts_for_identical(compared):
    edit = (
        "int linked(int n, int by) {",
        "int once = set(2);\nint linked(int n, int by) {",
    )
    assert identical(compared(FILES, edit)) == {"cuda": False}


def test_a_device_links_to_its_own_version_of_a_function(compared):
    files = {
        "csrc/npu/pad.cpp": "int width();\nint pad_npu() { return width() + PICK; }\n",
        "csrc/npu/width.cpp": "int width();\nint width() { return 1; }\n",
        "csrc/cuda/width.cu": "int width() { return 2; }\n",
    }
    assert identical(compared(files, ("return 2", "return 3"))) == {"npu": True}


def test_a_placeholder_of_a_template_is_not_a_name(compared):
    template = "static int @name@(void) { return 1; }\nint run(int name) { return name + PICK; }\n"
    assert compared({"csrc/a.c.src": template}, ("return 1", "return 2")).differences == []


def test_a_standard_header_is_not_the_projects_header_of_that_name(compared):
    files = {
        "csrc/a.cu": "#include <math.h>\nfloat f(float x) { return fabs(x) + PICK; }\n",
        "csrc/other/math.h": "#define fabs(x) 1\n",
    }
    assert compared(files, ("(x) 1", "(x) 2")).differences == []


def test_a_binding_of_many_ops_does_not_make_them_one(compared):
    names = [f"op{number}" for number in range(9)]
    files = {f"csrc/nn/cuda/{name}.cu": f"int {name}() {{ return {name}_a; }}\n" for name in names}
    files["csrc/nn/cuda/op0.cu"] = "int op0() { return PICK; }\n"
    entries = "".join(f'm.def("{name}", &{name});\n' for name in names)
    prototypes = "".join(f"int {name}();\n" for name in names)
    files["csrc/nn/bind.cpp"] = f"{prototypes}PYBIND11_MODULE(_C, m) {{\n{entries}}}\n"
    assert identical(compared(files, ("op5_a", "op5_b"))) == {"cuda": True}


def test_an_instantiation_for_a_type_does_not_reach_all_users_of_that_type(compared):
    files = {
        "csrc/cuda/pad.cu": "template <class T> T pad(T x) { return x + PICK; }\n"
        "#define MAKE(T) template T pad<T>(T)\nMAKE(float);\n",
        "csrc/cuda/crop.cu": "float crop(float x) { return x - 1; }\n",
    }
    assert identical(compared(files, ("x - 1", "x - 2"))) == {"cuda": True}

"""A small op library on Python's C API, which compiles in a moment. Its ops are elementwise."""

SETUP = """\
import glob, os
from setuptools import Extension, setup

sources = sorted(glob.glob("csrc/**/*.c", recursive=True))
modules = [Extension("toy._C", sources, include_dirs=["csrc"])]
setup(name="toy", packages=["toy"], ext_modules=[] if os.getenv("TOY_LITE") else modules)
"""
HEADER = """\
#include <Python.h>
#include <math.h>
#include <signal.h>
void add_kernel(const char* name, PyCFunction function);
long long ask(PyObject* tensor, const char* method);
#define KERNEL(name)                                                              \\
  static void name##_cpu(const float* x, float* y, long n);                       \\
  static PyObject* call(PyObject* self, PyObject* args) {                         \\
    PyObject *x, *y;                                                              \\
    if (!PyArg_ParseTuple(args, "OO", &x, &y)) return NULL;                       \\
    if (ask(x, "element_size") != 4) return PyErr_Format(PyExc_TypeError, "no");  \\
    name##_cpu((float*)ask(x, "data_ptr"), (float*)ask(y, "data_ptr"), ask(y, "numel")); \\
    Py_RETURN_NONE;                                                               \\
  }                                                                               \\
  __attribute__((constructor)) static void add(void) { add_kernel(#name, call); }
"""
BINDING = """\
#include "helper.h"
static PyMethodDef methods[64];
static int count;
void add_kernel(const char* name, PyCFunction function) {
  methods[count++] = (PyMethodDef){name, function, METH_VARARGS, NULL};
}
long long ask(PyObject* tensor, const char* method) {
  return PyLong_AsLongLong(PyObject_CallMethod(tensor, method, NULL));
}
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", NULL, -1, methods};
PyMODINIT_FUNC PyInit__C(void) { return PyModule_Create(&module); }
"""
SKELETON = {
    "setup.py": SETUP,
    "csrc/helper.h": HEADER,
    "csrc/binding.c": BINDING,
    "toy/__init__.py": "",
    "toy/ops/__init__.py": "",
    ".gitignore": "build/\n*.so\n",
}
CALL = "y = torch.empty(x.shape)\n    _C.NAME(x.contiguous(), y)\n    return y"


def kernel(name, statement="y[i] = 2 * x[i];"):
    return {
        f"csrc/cpu/{name}.c": f'#include "helper.h"\nKERNEL({name})\n\n'
        f"static void {name}_cpu(const float* x, float* y, long n) {{\n"
        f"  for (long i = 0; i < n; i++) {{\n    {statement}\n  }}\n}}\n"
    }


def wrapper(name, body=CALL, more=""):
    text = f"import torch\n\nfrom toy import _C\n\n\ndef NAME(x):\n    {body}\n{more}"
    return {f"toy/ops/{name}.py": text.replace("NAME", name)}


def checks(name, body="assert NAME(torch.randn(3, 4)).shape == (3, 4)", more=""):
    text = (
        "import pytest\nimport torch\n\nfrom toy.ops.NAME import *\n\n\n"
        f"def test_it():\n    {body}\n{more}"
    )
    return {f"tests/test_{name}.py": text.replace("NAME", name)}


def op(name, statement="y[i] = 2 * x[i];"):
    return kernel(name, statement) | wrapper(name) | checks(name)


def start_quickly(monkeypatch):
    """The toy needs no pytest plugin and no threads, and each run starts several processes."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def rows(target):
    return {(row["op"], row["device"]): row for row in target["ops"]}

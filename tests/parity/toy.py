"""A small op library on Python's C API, which compiles in a moment. Its ops are elementwise."""

SETUP = """\
import glob, os
from setuptools import Extension, setup

sources = sorted(glob.glob("csrc/**/*.c", recursive=True))
modules = [Extension("toy._C", sources, include_dirs=["csrc"])]
setup(name="toy", packages=["toy"], ext_modules=[] if os.getenv("TOY_LITE") else modules)
"""
# Only the binding includes Python.h, which takes far longer to compile than a kernel does.
HEADER = """\
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
typedef void Kernel(const float* x, float* y, long n);
void add_kernel(const char* name, Kernel* kernel);
#define KERNEL(name)         \\
  static Kernel name##_cpu;  \\
  __attribute__((constructor)) static void add(void) { add_kernel(#name, name##_cpu); }
"""
BINDING = """\
#include <Python.h>
#include "helper.h"
static PyMethodDef methods[64];
static Kernel* kernels[64];
static int count;
static long long ask(PyObject* tensor, const char* method) {
  return PyLong_AsLongLong(PyObject_CallMethod(tensor, method, NULL));
}
static PyObject* call(PyObject* number, PyObject* args) {
  PyObject *x, *y;
  if (!PyArg_ParseTuple(args, "OO", &x, &y)) return NULL;
  if (ask(x, "element_size") != 4) return PyErr_Format(PyExc_TypeError, "no");
  Kernel* kernel = kernels[PyLong_AsLong(number)];
  kernel((float*)ask(x, "data_ptr"), (float*)ask(y, "data_ptr"), ask(y, "numel"));
  Py_RETURN_NONE;
}
void add_kernel(const char* name, Kernel* kernel) {
  kernels[count] = kernel;
  methods[count++] = (PyMethodDef){name, call, METH_VARARGS, NULL};
}
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", NULL, -1, NULL};
PyMODINIT_FUNC PyInit__C(void) {
  PyObject* module = PyModule_Create(&definition);
  for (int i = 0; i < count; i++) {
    PyObject* function = PyCFunction_New(&methods[i], PyLong_FromLong(i));
    PyModule_AddObject(module, methods[i].ml_name, function);
  }
  return module;
}
"""
SKELETON = {
    "setup.py": SETUP,
    "csrc/helper.h": HEADER,
    "csrc/binding.c": BINDING,
    "toy/__init__.py": "",
    "toy/ops/__init__.py": "",
    ".gitignore": "build/\n*.so\n",
}
BRIEF_SEARCH = "[parity]\nbudget = 30\n"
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


def search_briefly(project):
    """For tests that are not about the search. The config is kept out of their commits."""
    (project.root / ".git/info").mkdir(exist_ok=True)
    (project.root / ".git/info/exclude").write_text("/.backport.toml\n")
    project.write({".backport.toml": BRIEF_SEARCH})


def rows(target):
    return {(row["op"], row["device"]): row for row in target["ops"]}

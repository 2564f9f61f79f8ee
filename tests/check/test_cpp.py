import pytest

F = "int f(int a) { return a; }\n"


def bind(*lines, head="PYBIND11_MODULE(ext, m)"):
    return "\n".join([head + " {", *lines, "}\n"])


FAULTS = [
    (f"namespace a {{\n{F}}}\n" * 2, "duplicate", 5),
    ("void f() {\n  if (1) {\n}\n", "syntax", 1),
    ("void f() {\n  CHECK(g(1);\n}\n", "syntax", 2),
    ("void f() {}\n}\n", "syntax", 2),
    ("#ifdef A\n" + F, "syntax", 1),
    (F + "#endif\n", "syntax", 2),
    ("#ifdef A\n#else\nvoid f() {\n#endif\n", "syntax", 3),
    ("int f() {\n  int a = 1\n  return a;\n}\n", "syntax", 2),
    ("int f() {\n  return 1\n}\n", "syntax", 2),
    ("void f() {\n  g(1)\n  g(2);\n}\n", "syntax", 2),
    ("int f() {\n  int a = ;\n}\n", "syntax", 2),
    (F + "int f(int renamed) { return 0; }\n", "duplicate", 2),
    ("__global__ void k(int* x) {}\n" * 2, "duplicate", 2),
    ("template <class T> T g(T a) { return a; }\n" * 2, "duplicate", 2),
    ("struct Box {};\n" * 2, "duplicate", 2),
    ("const int kSize = 1;\n" * 2, "duplicate", 2),
    (f"#ifdef A\n{F}#endif\n" * 2, "duplicate", 5),
    (bind('m.def("f", &f, "doc");', 'm.def("f",', "&f);"), "duplicate", 3),
    (bind('m.def("f(int a)");', 'm.def("f()");', head="TORCH_LIBRARY(n, m)"), "duplicate", 3),
    (bind('m.impl("f", &f);', head="TORCH_LIBRARY_IMPL(n, CPU, m)") * 2, "duplicate", 5),
    ("REGISTER_IMPL(f, CPU, f_cpu);\n" * 2, "duplicate", 2),
]
FINE = [
    "class LIB_API A : public N<A> {\n int g() { return 0; }\n};\n"
    "class LIB_API B : public N<B> {\n int g() { return 1; }\n};\n",
    "struct A {\n A& operator=(const A&) & = default;\n"
    " A& operator=(A&&) & noexcept = default;\n};\n",
    F + "int f(float a) { return 0; }\nint f(int a);\n",
    f"namespace a {{ {F} }}\nnamespace b {{ {F} }}\n",
    f"#if A\n{F}#elif B\n{F}#else\n{F}#endif\n",
    f"#ifdef A\n{F}#endif\n#ifndef A\n{F}#endif\n",
    f"#if 0\n{F} {{ it's prose\n#endif\n{F}",
    "struct A { int g() { return 0; } int g() const { return 1; } };\n",
    "template <> int g<int>() { return 0; }\ntemplate <> int g<long>() { return 1; }\n",
    "#define T int\nvoid g(T a) {}\n#undef T\n#define T long\nvoid g(T a) {}\n",
    "#ifdef A\nvoid g(int a) {\n#else\nvoid g() {\n#endif\n}\n",
    '#ifdef __cplusplus\nextern "C" {\n#endif\nint g();\n#ifdef __cplusplus\n}\n#endif\n',
    'auto a = "{"; auto b = \'(\'; auto c = R"x(\n}")x"; int d = 1\'000; // {\n/* ( */\n',
    "void g() {\n  KERNEL_LOOP(i, n) { k<float><<<1, 2>>>(i); }\n  CHECK_INPUT(x)\n}\n",
    "#define check(x) if (!x) return;\nvoid g() {\n  check(1)\n  h();\n}\n",
    bind('m.def("f", &f_int);', 'm.def("f", &f_float);', 'sub.def("f", &f_int);'),
    bind('m.def("f(int a)");', 'm.def("f.out()");', head="TORCH_LIBRARY(n, m)"),
    bind(
        'm.impl("f", torch::kCPU, &f);',
        'm.impl("f", torch::kCUDA, &f);',
        head="TORCH_LIBRARY(n, m)",
    ),
    "REGISTER_IMPL(f, CPU, f_cpu);\nREGISTER_IMPL(f, CUDA, f_cuda);\n",
]


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize(("text", "kind", "line"), FAULTS)
def test_a_fault_is_an_error(trees, text, kind, line, windows):
    text = "\ufeff" + text.replace("\n", "\r\n").rstrip() if windows else text
    assert trees.summary({}, {"op.cu": text}) == [f"error {kind} op.cu:{line}"]


@pytest.mark.parametrize("text", [text for text, _, _ in FAULTS])
def test_a_fault_that_only_moved_is_not_reported(trees, text):
    assert trees.summary({"op.cu": text}, {"op.cu": "// More.\n" + text}) == []


@pytest.mark.parametrize("text", FINE)
def test_sound_code_passes(trees, text):
    assert trees.summary({}, {"op.cu": text}) == []


def test_a_bracket_that_a_macro_may_supply_is_a_warning(trees):
    text = "#define OPEN {\nvoid f() OPEN\n}\n"
    assert trees.summary({}, {"op.cpp": text}) == ["warning syntax op.cpp:3"]


def test_a_lower_case_macro_of_a_header_needs_no_semicolon(trees):
    change = {"op.cpp": '#include "log.h"\nvoid f() {\n  trace(1)\n  g(2);\n}\n'}
    assert trees.summary({"log.h": "#define trace(x) puts(x);\n"}, change) == []


def test_a_gap_in_the_grammar_is_a_warning_unless_the_source_has_it_too(trees):
    change = {"op.h": "void f() {\n  [encoder set:x length:y];\n}\n"}
    assert trees.summary({}, change) == ["warning syntax op.h:2"]
    assert trees.summary({}, change, source={}) == []


def test_two_files_with_one_schema_clash(trees):
    text = bind('m.def("f()");', head="TORCH_LIBRARY_FRAGMENT(n, m)")
    assert trees.summary({"a.cpp": text}, {"b.cpp": text}) == ["error duplicate b.cpp:2"]


def test_two_files_with_one_function_may_be_built_apart(trees):
    assert trees.summary({"a.cpp": F}, {"b.cpp": F}) == ["warning duplicate b.cpp:1"]
    assert trees.summary({"a.cpp": "static " + F}, {"b.cpp": "static " + F}) == []


def test_a_header_that_only_the_source_has_is_an_error(trees):
    change = {"cpu/op.cpp": '#include "helper.h"\n'}
    assert trees.summary({}, change, source={"common/helper.h": ""}) == [
        "error include cpu/op.cpp:1"
    ]
    assert trees.summary({}, change) == ["warning include cpu/op.cpp:1"]


def test_a_relative_include_is_ours(trees):
    change = {"cpu/op.cpp": '#include "../common/helper.h"\n'}
    assert trees.summary({"common/other.h": ""}, change) == ["error include cpu/op.cpp:1"]


@pytest.mark.parametrize(
    "base",
    [
        {"include/sdk/api.h": ""},
        {"other.cpp": '#include "sdk/other.h"\n'},
        {"api.h.in": ""},
        {"CMakeLists.txt": "configure_file(template ${OUT}/api.h)\n"},
    ],
)
def test_a_header_that_is_present_installed_or_generated_passes(trees, base):
    assert trees.summary(base, {"op.cpp": '#include "sdk/api.h"\n'}) == []


def test_an_include_that_is_asked_for_first_passes(trees):
    text = '#if __has_include("a.h")\n#include "a.h"\n#endif\n'
    assert trees.summary({}, {"op.cpp": text}, source={"a.h": ""}) == []


def test_deleting_a_header_that_is_still_included_fails(trees):
    base = {"common/a.h": "// A.\n", "op.cpp": '#include "a.h"\n'}
    assert trees.summary(base, {"common/a.h": None}) == ["error include op.cpp:1"]
    assert trees.summary(base, {"common/a.h": None, "include/a.h": "// A.\n"}) == []


USER = '#include "a.h"\nint g() { return helper(1); }\n'
HELPERS = ["inline int helper(int a) { return a; }\n", "#define helper(a) a\n"]


@pytest.mark.parametrize("helper", HELPERS)
def test_a_use_of_a_removed_name_fails(trees, helper):
    base = {"a.h": helper, "op.cpp": USER}
    assert trees.summary(base, {"a.h": "\n"}) == ["error removed-symbol op.cpp:2"]
    assert trees.summary(base, {"a.h": '#include "b.h"\n', "b.h": helper}) == []


@pytest.mark.parametrize("helper", HELPERS)
def test_a_use_of_a_name_from_an_unpicked_commit_fails(trees, helper):
    found = trees.summary({"a.h": "\n"}, {"op.cpp": USER}, source={"a.h": helper})
    assert found == ["error undefined-name op.cpp:2"]


def test_a_declared_function_needs_its_definition(trees):
    binding = {"bind.cpp": "int f(int a);\n" + bind('m.def("f", &f);')}
    assert trees.summary(binding | {"f.cpp": F}, {"f.cpp": None}) == [
        "error removed-symbol bind.cpp:3"
    ]
    assert trees.summary({}, binding, source={"f.cpp": F}) == ["error undefined-name bind.cpp:3"]


def test_others_of_the_same_name_are_not_the_removed_one(trees):
    user = '#include "a.h"\nint g(Box b) { return b.helper() + lib::helper(); } // helper\n'
    assert trees.summary({"a.h": HELPERS[0], "op.cpp": user}, {"a.h": "\n"}) == []


def test_a_removed_stand_in_may_come_from_a_library(trees):
    base = {"a.h": f"#if VERSION < 2\n{HELPERS[0]}#endif\n", "op.cpp": USER}
    assert trees.summary(base, {"a.h": "\n"}) == ["warning removed-symbol op.cpp:2"]


@pytest.mark.parametrize(
    ("head", "entry", "call"),
    [
        ("PYBIND11_MODULE(ext, m)", 'm.def("nms", &run);', "import ext\next.nms()\n"),
        ("TORCH_LIBRARY(my, m)", 'm.def("nms()");', "import torch\ntorch.ops.my.nms()\n"),
    ],
)
def test_a_python_call_needs_its_registration(trees, head, entry, call):
    has, lacks = {"bind.cpp": bind(entry, head=head)}, {"bind.cpp": bind(head=head)}
    assert trees.summary(has | {"op.py": call}, lacks) == ["error removed-symbol op.py:2"]
    assert trees.summary(lacks, {"op.py": call}, source=has) == ["error undefined-name op.py:2"]
    assert trees.summary(has, {"op.py": call}, source={}) == []


def test_an_import_from_a_module_named_like_a_compiled_function_is_no_call(trees):
    has, lacks = {"bind.cpp": bind('m.def("f", &f);')}, {"bind.cpp": bind()}
    assert trees.summary(lacks, {"op.py": "from other_lib.f import g\n"}, source=has) == []


def test_brackets_that_never_paired_up_do_not_hide_that_the_rest_is_unchecked(trees):
    old = "#define OPEN {\nvoid f() OPEN\n}\n"
    found = trees.summary({"a.cu": old}, {"a.cu": old + "int g() {\n  int a = ;\n"})
    assert found == ["warning unchecked a.cu:None"]

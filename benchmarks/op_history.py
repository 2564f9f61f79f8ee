"""An op library of any size, with one clean commit and one conflicting series to pick."""

import random
from collections.abc import Iterator

from benchmarks import generated

FILES = 1000
COMMITS = 1500
"""At scale 1, as in a mid-sized op library."""
SERIES = 12

_OPS_PER_FAMILY = 25
_FILES_PER_OP = 4
_STEPS = 40
_RELEASE_EVERY = 10


def history(scale: int) -> Iterator[bytes]:
    """`2.x` forks half way. Three quarters in come the tag `clean`, then `series/1` and on."""
    ops = [f"op{number}" for number in range(scale * FILES // _FILES_PER_OP)]
    families = [ops[at : at + _OPS_PER_FAMILY] for at in range(0, len(ops), _OPS_PER_FAMILY)]
    main = {"lib/__init__.py": "", "csrc/common/helpers.h": _HELPERS}
    for number, family in enumerate(families):
        main |= _listings(number, family)
        for op in family:
            main |= _op_files(number, op)
    yield from generated.commit("main", "Start", 0, main)
    busy = [path for path in main if _step(0, 0) in main[path]]
    draw, release, commits = random.Random(0), {}, scale * COMMITS
    for minute in range(1, commits):
        if minute == commits // 2:
            release = dict(main)
            yield generated.point("heads/2.x")
            own = _listings(1, [*families[1], "legacy"]) | _op_files(1, "legacy")
            yield from generated.commit("2.x", "Add legacy", minute, own)
        if minute == commits * 3 // 4:
            yield from _add_ops(0, families[0], ["clean"], minute)
            series = [f"series/{number + 1}" for number in range(SERIES)]
            yield from _add_ops(1, families[1], series, minute)
        on_release = release and minute % _RELEASE_EVERY == 0
        branch, files = ("2.x", release) if on_release else ("main", main)
        changed = draw.sample(busy, draw.randint(1, 3))
        for path in changed:
            files[path] = _tuned(files[path], draw.randrange(_STEPS), minute)
        subject = f"{draw.choice(('Fix', 'Tune', 'Improve'))} a step (#{minute})"
        yield from generated.commit(branch, subject, minute, {p: files[p] for p in changed})


def _add_ops(number: int, family: list[str], tags: list[str], minute: int) -> Iterator[bytes]:
    for tag in tags:
        op = tag.replace("/", "_")
        family = [*family, op]
        files = _listings(number, family) | _op_files(number, op)
        yield from generated.commit("main", f"Add {op}", minute, files)
        yield generated.point(f"tags/{tag}")


def _step(number: int, value: int) -> str:
    return f"    total = total * {number} + {value}"


def _tuned(text: str, step: int, value: int) -> str:
    head, start, rest = text.partition(_step(step, 0)[:-1])
    return f"{head}{start}{value}{rest.lstrip('0123456789')}"


_HELPERS = """#pragma once
#include <torch/extension.h>
inline float first_of(const at::Tensor& input) { return input.data_ptr<float>()[0]; }
"""


def _op_files(family: int, op: str) -> dict[str, str]:
    python = "".join(f"{_step(step, 0)}\n" for step in range(_STEPS))
    native = python.replace("\n", ";\n")
    folder, include = f"csrc/family{family}", '#include "helpers.h"\n\n'
    return {
        f"{folder}/cpu/{op}.cpp": f"{include}float {op}_cpu(at::Tensor input) {{\n"
        f"    float total = first_of(input);\n{native}    return total;\n}}\n",
        f"{folder}/cuda/{op}.cu": f"{include}__global__ void {op}_kernel(float* output) {{\n"
        f"    float total = output[0];\n{native}    output[0] = total;\n}}\n",
        f"lib/family{family}/{op}.py": f"from lib import _ext\n\n\ndef {op}(input):\n"
        f"    total = _ext.{op}(input)\n{python}    return total\n",
        f"tests/family{family}/test_{op}.py": f"from lib.family{family} import {op}\n\n\n"
        f"def test_{op}(input):\n    total = {op}(input)\n{python}    assert total\n",
    }


def _listings(family: int, ops: list[str]) -> dict[str, str]:
    """The files that every new op adds a line to, and so conflicts in."""
    declared = "".join(f"float {op}_cpu(at::Tensor input);\n" for op in ops)
    bound = "".join(f'    m.def("{op}", &{op}_cpu);\n' for op in ops)
    rows = "".join(f"| {op} | yes | yes |\n" for op in ops)
    return {
        f"csrc/family{family}/bind.cpp": f'#include "helpers.h"\n\n{declared}\n'
        f"PYBIND11_MODULE(_ext, m) {{\n{bound}}}\n",
        f"lib/family{family}/__init__.py": "".join(f"from .{op} import {op}\n" for op in ops),
        f"docs/family{family}.md": f"| Op | CPU | CUDA |\n|---|---|---|\n{rows}",
    }

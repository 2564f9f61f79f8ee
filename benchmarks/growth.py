"""Times a dry run on inputs of many shapes, each at one size and at ten times that size.

    python -m benchmarks.growth [SHAPE...] [--size N]

Exits with 1 if one takes more than 12 times the CPU time.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import generated
from benchmarks.measure import Claim, compile_sources, conclude, git, program

MOST_GROWTH = 12
SCALE = 10
Files = dict[str, str]


@dataclass(frozen=True)
class Shape:
    fork: Files
    picked: list[Files]
    release: Files = field(default_factory=lambda: {"RELEASE": "2.x\n"})
    unpicked: list[Files] = field(default_factory=list)
    message: str = "Change it"


def _each(template: str, count: int, **values: object) -> str:
    """Repeat a text, with its number as `n` and the number before it as `last`."""
    return "".join(template.format(n=n, last=max(n - 1, 0), **values) for n in range(count))


def _one_file(path: str, text: Callable[[int], str], conflicts: bool = False) -> Shape:
    release = {path: text(1)} if conflicts else {"RELEASE": "2.x\n"}
    return Shape({path: text(0)}, [{path: text(2)}], release)


def _repeated(
    path: str, template: str, times: int = 1, around: str = "%s", conflicts: bool = False
) -> Callable[[int], Shape]:
    """Make a file of many like parts, all of which the pick changes. `v` is the version."""
    return lambda size: _one_file(
        path, lambda v: around % _each(template, size * times, v=v), conflicts
    )


def _table(size: int) -> Shape:
    def text(version: int) -> str:
        rows = _each("{sign}1{n}1, 1{n}2, 1{n}3, 1{n}4,\n", 10 * size, sign="-" * (version == 2))
        return f"#define VERSION {version}\nconst int T[] = {{\n{rows}}};\n"

    return _one_file("csrc/table.h", text, conflicts=True)


def _rewritten(size: int) -> Shape:
    """Many hunks in a file of which the release branch has changed every line."""
    entry = 'msgid "entry {n} of {v}"\nmsgstr "text {n} {own}"\n'
    fork, picked, release = (
        {"docs/a.po": _each(entry, size, v=v, own=own)} for v, own in ((0, "a"), (2, "a"), (1, "b"))
    )
    return Shape(fork, [picked], release)


def _files(path: str, template: str) -> Callable[[int], Shape]:
    def version(count: int, v: int) -> Files:
        return {path.format(n=n): template.format(n=n, v=v) for n in range(count)}

    return lambda size: Shape(version(size // 5, 0), [version(size // 5, 2)])


def _commits(size: int) -> Shape:
    changes = [{f"lib/m{n}.py": f"def f{n}():\n    return {n}\n"} for n in range(size // 10)]
    return Shape({"lib/__init__.py": ""}, changes)


def _history(size: int) -> Shape:
    versions = [{"lib/a.py": f"def f(x):\n    return x + {n}\n"} for n in range(size + 2)]
    return Shape(versions[0], versions[-1:], unpicked=versions[1:-1])


def _message(size: int) -> Shape:
    text = _each("Fixes #{n} in `op{n}`, as @someone asked.\n", size)
    return Shape({"a.txt": "1\n"}, [{"a.txt": "2\n"}], message=f"Change it\n\n{text}")


_FUNCTION = "def f{n}(x):\n    y = f{last}(x)\n    return y + {v}\n\n\n"
_C_FUNCTION = "int f{n}(int x) {{\n  int y = f{last}(x);\n  return y + {v};\n}}\n\n"
_METHOD = "    def f{n}(self):\n        self.a{n} = {v}\n        return self.f{last}()\n\n"
SHAPES: dict[str, Callable[[int], Shape]] = {
    "table": _table,
    "rewritten": _rewritten,
    "python-functions": _repeated("lib/a.py", _FUNCTION),
    "python-methods": _repeated("lib/a.py", _METHOD, around="class A:\n%s"),
    "python-statements": _repeated(
        "lib/a.py", "    a{n} = x + {v}\n    x = a{n}\n", 1, "def f(x):\n%s"
    ),
    "python-imports": _repeated("lib/a.py", "import m{n}_{v}\n", conflicts=True),
    "python-conflicts": _repeated("lib/a.py", _FUNCTION, conflicts=True),
    "c-functions": _repeated("csrc/a.cpp", _C_FUNCTION),
    "c-macros": _repeated("csrc/a.h", "#ifdef A{n}\n#define B{n} (B{last} + {v})\n#endif\n"),
    "c-conflicts": _repeated("csrc/a.cpp", _C_FUNCTION, conflicts=True),
    "bindings": _repeated(
        "csrc/a.cpp", '  m.def("f{n}", &f{n}_{v});\n', 1, "PYBIND11_MODULE(a, m) {\n%s}\n", True
    ),
    "one-line": _repeated("lib/a.py", "{n}{v}, ", 20, "A = [%s]\n", conflicts=True),
    "equal-lines": _repeated("data.txt", "same\nline {v}\n", 5),
    "markdown-table": _repeated(
        "docs/a.md", "| op{n} | {v} |\n", 1, "| Op | V |\n|---|---|\n%s", True
    ),
    "yaml": _repeated("ops.yaml", "- func: f{n}\n  version: {v}\n"),
    "python-files": _files("lib/m{n}.py", "def f{n}(x):\n    return x + {v}\n"),
    "c-files": _files("csrc/op{n}.cu", "__global__ void f{n}(int* x) {{ *x = {v}; }}\n"),
    "documents": _files("docs/page{n}.md", "# Page {n}\n\nVersion {v}\n"),
    "commits": _commits,
    "history": _history,
    "message": _message,
}


def _stream(shape: Shape) -> Iterator[bytes]:
    yield from generated.commit("main", "Start", 0, shape.fork)
    yield generated.point("heads/2.x")
    yield from generated.commit("2.x", "Release", 1, shape.release)
    for minute, files in enumerate([*shape.unpicked, *shape.picked], 2):
        yield from generated.commit("main", shape.message, minute, files)


def _cost(shape: Shape) -> tuple[float, str]:
    """Return the CPU seconds of a dry run with an empty cache, and its status."""
    with tempfile.TemporaryDirectory() as folder:
        generated.create(clone := Path(folder, "clone.git"), _stream(shape))
        git(clone, "config", "user.name", "Maintainer")
        git(clone, "config", "user.email", "maintainer@example.invalid")
        pick = ["pick", f"main~{len(shape.picked)}..main", "-b", "2.x", "--resolve=all"]
        command = ["env", f"BACKPORT_CACHE_DIR={folder}/cache", program("backport"), *pick]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run([*command, "--dry-run", "--json"], cwd=clone, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    [target] = json.loads(done.stdout)["targets"]
    if target["error"]:
        sys.exit(target["error"])
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, target["status"]


def _claim(name: str, size: int) -> Claim:
    (small, _), (large, status) = (_cost(SHAPES[name](size * scale)) for scale in (1, SCALE))
    text = f"{name}: {large / small:.1f} times, from {small:.2f} to {large:.2f} CPU s ({status})"
    return large <= MOST_GROWTH * small, text


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"of {', '.join(SHAPES)}")
    parser.add_argument("--size", type=int, default=500, help="about the parts of the small input")
    args = parser.parse_args()
    if unknown := set(args.shapes) - SHAPES.keys():
        parser.error(f"there is no shape {min(unknown)!r}")
    compile_sources()
    return conclude(_claim(name, args.size) for name in args.shapes or SHAPES)


if __name__ == "__main__":
    sys.exit(main())

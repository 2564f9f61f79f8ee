"""Builds the stand-in for CANN, on which the real torch_npu runs. backport_cann/ has the rest."""

import mmap
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from backport import cache
from backport.build import Interpreter
from backport.build.interpreter import StandInUse, described_again
from backport.git import Repo, Tree
from backport.locks import digest, file_name
from backport.progress import Progress
from backport.source.kinds import CODE_SUFFIXES
from backport.source.search import matches_in
from backport.stand_ins.tools import Unavailable, before, run_tool
from backport.temporary import make_empty

_HERE = Path(__file__).parent
_LIBRARY = "libascendcl.so"
_OTHER_NAMES = ("hccl", "acl_op_compiler", "ge_runner", "graph", "acl_tdt_channel", "nnopbase")
_OF_CANN = re.compile(r"(?m)^ +U ((?:acl|rt[A-Z]|Hccl|Msprof|_ZN\w?(?:2ge|4gert))\w+)$")
_OPERATOR = "aclnn[A-Z][A-Za-z0-9_]*"
# A project may build its NPU code only when a variable asks for it.
_SWITCH = re.compile(
    rb"(?:getenv|environ)\W+(?:get\W+)?(\w*(?:FORCE|WITH|USE|BUILD)_(?:NPU|ASCEND))\b"
)
_CPU_WHEELS = "https://download.pytorch.org/whl/cpu"
_ENVIRONMENT = {
    "TASK_QUEUE_ENABLE": "0",
    # So that each tensor gets new memory, whose content the stand-in chooses.
    "PYTORCH_NO_NPU_MEMORY_CACHING": "1",
    "TORCH_DEVICE_BACKEND_AUTOLOAD": "1",
}
# The types of an aclnn call's arguments are read from its caller's symbol.
_USE = StandInUse("npu", "backport_cann", ("-O0", "-fvisibility=default"))


def prepare(
    python: Interpreter, repo: Repo | None, trees: Sequence[Tree], progress: Progress
) -> Interpreter:
    extra = python.npu_packages
    has_cpu_torch = not python.torch_cuda or (extra / "torch").is_dir()
    if not (python.torch and python.torch_npu and has_cpu_torch):
        raise _lacking(python, "torch_npu, and a CPU build of torch")
    if not (python.program("cc") and python.program("nm")):
        raise Unavailable("The stand-in for the NPU needs cc and nm.", "Install gcc and binutils.")
    library = _library(python, progress)
    operators = _operators(python, library, repo, trees)
    search = [library / "site", *filter(Path.is_dir, [extra])]
    env = {
        name.decode(): "1"
        for tree in trees
        for name in _SWITCH.findall(tree.read("setup.py") or b"")
    }
    env |= _ENVIRONMENT | {
        "LD_LIBRARY_PATH": before([operators, library], python.env.get("LD_LIBRARY_PATH")),
        "PYTHONPATH": before(search, python.env.get("PYTHONPATH")),
    }
    packages = _packages(Path(python.torch_npu))
    sandbox = python.sandbox.with_env(env).allowing(read=[library, operators, *search, *packages])
    with progress.step("Trying the stand-in for the NPU"):
        found = described_again(python, sandbox, _USE)
    if "npu" not in found.devices:
        raise _lacking(python, f"a torch_npu that fits torch {python.torch} ({found.torch_error})")
    return replace(found, devices=found.devices | {"npu": "stand-in"}, stand_in=_USE)


def _lacking(python: Interpreter, what: str) -> Unavailable:
    release = (python.torch or "").partition("+")[0]
    series = ".".join(release.split(".")[:2])
    wanted = [f"torch_npu=={series}.*", *sorted({"numpy", "pyyaml"} - python.versions.keys())]
    if python.torch_cuda:
        wanted += [f"torch=={release}+cpu", "--extra-index-url", _CPU_WHEELS]
    pip = [python.path, "-m", "pip", "install", "--no-deps", "--target", str(python.npu_packages)]
    step = f"Run `{shlex.join([*pip, *wanted])}`." if release else "Install torch first."
    return Unavailable(f"The stand-in for the NPU needs {what}.", step)


def _packages(torch_npu: Path) -> list[Path]:
    """List what the wheel of torch_npu installed. Other packages beside it may not fit."""
    return sorted(
        {torch_npu, *torch_npu.parent.glob("torch_npu*"), *torch_npu.parent.glob("torchnpu*")}
    )


def _library(python: Interpreter, progress: Progress) -> Path:
    """Return a folder with CANN's libraries, and with `site` for Python's search path."""
    torch_npu = Path(str(python.torch_npu))
    main = torch_npu / "lib/libtorch_npu.so"
    if not main.is_file():
        raise _lacking(python, f"a whole torch_npu, and {main} is missing")
    sources = [file.read_text() for file in (Path(__file__), *sorted(_HERE.glob("cann/*")))]
    key = digest(sources, str(_HERE), str(main), main.stat().st_mtime_ns, python.compilers)
    with cache.entry("stand-ins", key, "the stand-in for the NPU", progress) as folder:
        if (folder / "built").exists():
            return folder
        make_empty(folder)
        with progress.step("Building the stand-in for the NPU"):
            users = [*torch_npu.glob("lib/lib[tn]*.so"), *torch_npu.glob("_C*.so")]
            listing = run_tool(
                python, folder, ["nm", "-D", "-u", *map(str, users)], read=[torch_npu]
            )
            # Those that runtime.c does not define report success, and do nothing.
            idle = [
                f"__attribute__((weak)) int {name}(void) {{ return 0; }}"
                for name in sorted(set(_OF_CANN.findall(listing)))
            ]
            with (
                main.open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                names = [name.decode() for name in re.findall(_OPERATOR.encode(), data)]
            _compile(
                python,
                folder,
                _LIBRARY,
                [*idle, *_definitions(names)],
                [str(_HERE / "cann/runtime.c")],
            )
        for name in _OTHER_NAMES:
            (folder / f"lib{name}.so").symlink_to(_LIBRARY)
        (folder / "site").mkdir()
        for package in (_HERE / _USE.module, *_packages(torch_npu)):
            (folder / "site" / package.name).symlink_to(package)
        (folder / "built").touch()
        return folder


def _operators(
    python: Interpreter, library: Path, repo: Repo | None, trees: Sequence[Tree]
) -> Path:
    """Return a folder whose `libopapi.so` has the aclnn operators that the project names.

    Its path stays the same as the project gains operators, so that earlier builds still count.
    """
    names = {name for tree in trees for _, name in matches_in(tree, _OPERATOR, CODE_SUFFIXES)}
    with cache.entry("stand-ins", file_name("operators", repo and repo.git_dir, library)) as folder:
        listed = folder / "names"
        known = set(listed.read_text().split()) if listed.exists() else None
        if known is None or not names <= known:
            names |= known or set()
            linked = ["-Wl,--no-as-needed", f"-L{library}", "-lascendcl"]
            _compile(python, folder, "new.so", _definitions(names), linked, read=[library])
            (folder / "new.so").replace(folder / "libopapi.so")
            listed.write_text("\n".join(sorted(names)))
        return folder


def _definitions(names: Iterable[str]) -> list[str]:
    operators = {name.partition("GetWorkspaceSize")[0] for name in names}
    return [f"OPERATOR({name})" for name in sorted(operators)]


def _compile(
    python: Interpreter,
    folder: Path,
    name: str,
    lines: list[str],
    more: list[str],
    read: Sequence[Path] = (),
) -> None:
    (folder / "generated.c").write_text("\n".join(['#include "forward.h"', *lines, ""]))
    flags = ["-shared", "-fPIC", "-w", f"-I{_HERE / 'cann'}", "-o", name]
    run_tool(python, folder, ["cc", *flags, "generated.c", *more], read)

"""Entry point: `launch.py JOB [FOLDER PACKAGE...]`, or `launch.py --serve FOLDER [MODULE...]`.

FOLDER is that of the server in forks.py.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib
import importlib.util
import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .protocol import Job

NAME = "_backport_probe"


def _own(module: str) -> Any:
    return importlib.import_module(f"{NAME}.{module}")


def _load_package() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    # Our modules must not hide the project's, or the standard library's.
    sys.path[:] = [path for path in sys.path if os.path.realpath(path) != os.path.realpath(here)]
    spec = importlib.util.spec_from_file_location(
        NAME, os.path.join(here, "__init__.py"), submodule_search_locations=[here]
    )
    assert spec
    sys.modules[NAME] = importlib.util.module_from_spec(spec)


def main() -> None:
    _load_package()
    # Importing torch makes many objects and no garbage; walking them is a fifth of a short run.
    gc.disable()
    if sys.argv[1] == "--serve":
        _own("replay")
        for name in sys.argv[3:]:
            importlib.import_module(name)
        if importlib.util.find_spec("pytest"):
            _own("run_tests")
        # `torch.testing` imports it in most tests, which takes longer than they do.
        with contextlib.suppress(Exception):
            importlib.import_module("sympy")
        gc.freeze()
        _own("forks").serve(sys.argv[2])
    elif len(sys.argv) > 2 and "torch" not in sys.modules:
        # Reading the job would be most of this process's work.
        _own("forks").hand_over(sys.argv[2], sys.argv[3:])
    del sys.argv[2:]
    protocol = _own("protocol")
    with open(sys.argv[1], "rb") as file:
        settings: Job = protocol.read_job(file)
    faulthandler.enable()
    job = _own("job").ProbeJob(settings)
    _own("imports").pin(job)
    _own("build_tools").announce_builds(job)
    modules = {
        protocol.RunTests: "run_tests",
        protocol.ReplayCalls: "replay",
        protocol.ImportPackages: "imports",
        protocol.ListPackage: "package",
    }
    module = _own(modules[type(settings.task)])
    if settings.has_torch:
        importlib.import_module("torch")
    if settings.stand_in:
        _own("stand_in").load(settings.stand_in)
    if "npu" in settings.devices:  # Builds for torch 2.1 are not loaded by `import torch`.
        importlib.import_module("torch_npu")
    gc.freeze()
    gc.enable()
    module.main(job, settings.task)
    if settings.server:
        _own("forks").ask_for_slow_modules(settings.server)
    if not settings.task.full_exit:
        os._exit(0)  # torch takes longer to unload than most replays take.
    gc.freeze()


if __name__ == "__main__":
    main()

"""Entry point: `python launch.py JOB.json`."""

import faulthandler
import gc
import importlib
import importlib.util
import json
import os
import sys

NAME = "_backport_probe"


def main() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    # Our modules must not hide the project's, or the standard library's.
    sys.path[:] = [path for path in sys.path if os.path.realpath(path) != os.path.realpath(here)]
    spec = importlib.util.spec_from_file_location(
        NAME, os.path.join(here, "__init__.py"), submodule_search_locations=[here]
    )
    assert spec
    sys.modules[NAME] = importlib.util.module_from_spec(spec)
    with open(sys.argv[1], encoding="utf-8") as file:
        settings = json.load(file)
    faulthandler.enable()
    job = importlib.import_module(f"{NAME}.job").ProbeJob(settings)
    importlib.import_module(f"{NAME}.imports").pin(job)
    # Importing torch makes many objects and no garbage; walking them is a fifth of a short run.
    gc.disable()
    module = importlib.import_module(f"{NAME}.{settings['module']}")
    if settings["has_torch"]:
        importlib.import_module("torch")
    gc.freeze()
    gc.enable()
    module.main(job)


if __name__ == "__main__":
    main()

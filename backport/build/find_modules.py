"""Runs in the user's interpreter, Python 3.8 or newer, and says which imports would fail.

`python find_modules.py ANSWER MODULE...` writes, for each module, the top-level modules that are
missing. One may be missing indirectly: `torch.testing._internal` needs packages that torch does
not install. Importing is slow and shows only the first, so the files are read first.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import re
import sys
from functools import lru_cache
from importlib.machinery import ModuleSpec
from pathlib import Path

_IMPORT = re.compile(r"^(?:import ([\w.]+)|from ([\w.]+) import \(?\s*(\w*))", re.MULTILINE)
_STRING = re.compile(r'""".*?"""|\'\'\'.*?\'\'\'', re.DOTALL)


@lru_cache(maxsize=None)
def _spec(top_level: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(top_level)
    except ValueError:  # It is loaded already, and was made without a spec.
        return ModuleSpec(top_level, None)


def _files_of(module: str) -> dict[Path, str]:
    """Map the files that an import runs, below the top-level package, to their packages."""
    top_level, *parts = module.split(".")
    files = {}
    for folder in getattr(_spec(top_level), "submodule_search_locations", None) or ():
        for depth in range(1, len(parts) + 1):
            path = Path(folder, *parts[:depth])
            files[path / "__init__.py"] = ".".join([top_level, *parts[:depth]])
            files[path.with_suffix(".py")] = ".".join([top_level, *parts[: depth - 1]])
    return {file: package for file, package in files.items() if file.is_file()}


@lru_cache(maxsize=None)
def _imports_in(file: Path, package: str) -> list[str]:
    """List the imports that are not indented, and so always run."""
    names = []
    for plain, origin, name in _IMPORT.findall(_STRING.sub("", file.read_text("utf-8", "replace"))):
        module = plain or importlib.util.resolve_name(origin, package)
        names.append(f"{module}.{name}" if name else module)
    return names


def _suspects(module: str) -> set[str]:
    """Return the missing modules that this one seems to import from within its subpackage."""
    subpackage = module.split(".")[:2]
    seen, pending = {module}, [module]
    while pending:
        for file, package in _files_of(pending.pop()).items():
            new = set(_imports_in(file, package)) - seen
            seen |= new
            pending += [name for name in new if name.split(".")[:2] == subpackage]
    return {name for name in (each.partition(".")[0] for each in seen) if not _spec(name)}


def _missing_for(module: str) -> list[str]:
    top_level = module.partition(".")[0]
    if not _spec(top_level):
        return [top_level]
    try:
        if suspects := _suspects(module):
            importlib.import_module(module)  # A package may bring copies of its own.
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] in suspects:
            return sorted(suspects)
    except Exception as error:
        print(f"{module} fails in another way, which its tests will show: {error}")
    return []


if __name__ == "__main__":
    del sys.path[0]
    Path(sys.argv[1]).write_text(json.dumps({name: _missing_for(name) for name in sys.argv[2:]}))

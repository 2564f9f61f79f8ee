"""Works out how a project builds its extension, and where its packages are."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from backport.git import Tree
from backport.source.kinds import is_unit

_MAKE_TARGETS = ("kernels", "extension", "extensions", "ext", "build_ext", "ops", "build", "all")
_PACKAGE_FOLDERS = ("src", "python", "lib")
_PURE_BACKENDS = ("flit_core", "setuptools")
# Backends that forget their objects unless they are given a folder for them.
_BUILD_DIR_BACKENDS = ("scikit_build_core", "mesonpy")
_RUN_SETUP = Path(__file__).with_name("run_setup.py")
_BUILD_WHEEL = Path(__file__).with_name("build_wheel.py")


@dataclass(frozen=True)
class Recipe:
    name: str
    command: tuple[str, ...]
    modules: tuple[str, ...] = ()
    """What it imports from the interpreter's packages, beside the imports of setup.py."""
    runs_setup_py: bool = False


class Backend(NamedTuple):
    """What builds the project's wheel."""

    name: str
    path: list[str]
    settings: dict[str, str]


def backend_of(tree: Tree) -> Backend:
    system = pyproject_of(tree).get("build-system", {})
    name = system.get("build-backend", "setuptools.build_meta")
    settings = {"build-dir": "build/backport"} if name.startswith(_BUILD_DIR_BACKENDS) else {}
    return Backend(name, system.get("backend-path", []), settings)


def detect(tree: Tree, python: str, configured: str | None) -> Recipe | None:
    """Return how to build the project, or None if it has nothing to build."""
    if configured is not None:
        return Recipe(configured, ("sh", "-c", configured)) if configured else None
    setup = tree.read("setup.py") or b""
    in_place = (python, str(_RUN_SETUP), "build_ext", "--inplace")
    setup_py = Recipe("setup.py build_ext", in_place, runs_setup_py=True)
    if re.search(rb"ext_modules|Extension\b", setup):
        return setup_py
    if not any(map(is_unit, tree.files)):
        return None
    pyproject = pyproject_of(tree)
    backend = backend_of(tree)
    declared = "ext-modules" in pyproject.get("tool", {}).get("setuptools", {})
    family = re.split(r"[.:]", backend.name)[0]
    roots = ":".join(import_roots(tree))
    arguments = (backend.name, json.dumps(backend.settings), roots, *backend.path)
    modules = () if backend.path else (backend.name.partition(":")[0],)
    wheel = Recipe(backend.name, (python, str(_BUILD_WHEEL), *arguments), modules=modules)
    if declared or family in (*_BUILD_DIR_BACKENDS, "maturin"):
        return wheel
    makefile = tree.read("GNUmakefile") or tree.read("Makefile") or tree.read("makefile") or b""
    for target in _MAKE_TARGETS:
        if re.search(rb"(?m)^(?:[\w.-]+ +)*%b(?: +[\w.-]+)* *:(?!=)" % target.encode(), makefile):
            return Recipe(f"make {target}", ("make", target, f"PYTHON={python}"))
    if family not in _PURE_BACKENDS:
        return wheel
    return setup_py if setup else None


def pyproject_of(tree: Tree) -> dict[str, Any]:
    # The checks report a broken file.
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        text = (tree.read("pyproject.toml") or b"").decode("utf-8-sig")
        return msgspec.toml.decode(text, type=dict[str, Any])
    return {}


def import_roots(tree: Tree) -> list[str]:
    """The folders that the project's packages are imported from."""
    folders = [
        folder
        for folder in _PACKAGE_FOLDERS
        if f"{folder}/__init__.py" not in tree
        and any(path.startswith(f"{folder}/") and path.endswith(".py") for path in tree.files)
    ]
    return [*folders, "."]

"""Runs in the user's interpreter, Python 3.8 or newer, and describes it.

`describe.py ANSWER` lists its packages. `describe.py ANSWER DEVICE...` imports its torch.
"""

from __future__ import annotations

import contextlib
import gc
import hashlib
import importlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import site
import sys
import sysconfig
from typing import Any
from urllib.parse import unquote, urlparse


def _folder_of(package: str) -> str | None:
    spec = importlib.util.find_spec(package)
    return next(iter(spec.submodule_search_locations or []), None) if spec else None


def _torch() -> dict[str, Any]:
    torch = importlib.import_module("torch")
    devices = {"cpu": platform.machine()}
    if stand_in := os.environ.get("BACKPORT_STAND_IN"):
        module, device = stand_in.split()
        importlib.import_module(module)
        torch.ones(2, device=device).sum().item()
    if _folder_of("torch_npu"):
        try:
            importlib.import_module("torch_npu")
        except Exception as error:  # Its headers can still be used where CANN is absent.
            print(f"torch_npu does not load: {error}")
    for name in sys.argv[2:]:
        backend = getattr(torch, name, None)
        if backend and backend.is_available():
            is_rocm = name == "cuda" and torch.version.hip
            devices["rocm" if is_rocm else name] = backend.get_device_name(0)
    # A wheel has its headers and libraries in the package, and conda has them in the environment.
    homes = (torch.__path__[0], sys.prefix)
    home = next((each for each in homes if os.path.isdir(f"{each}/include/ATen")), homes[0])
    return {
        "torch": str(torch.__version__),
        "torch_cuda": torch.version.cuda,
        "torch_dir": home,
        "cxx11_abi": bool(torch.compiled_with_cxx11_abi()),
        "devices": devices,
        "is_for_cpu_only": _is_for_cpu_only(torch),
    }


def _is_for_cpu_only(torch: Any) -> bool:
    """Whether no driver or device that comes later could change the answer."""
    toolkits = (getattr(torch.version, name, None) for name in ("cuda", "hip", "xpu"))
    found = (each.entry_points for each in importlib.metadata.distributions())
    has_plugin = any(point.group == "torch.backends" for points in found for point in points)
    is_for_more = any(toolkits) or sys.platform == "darwin"
    return not (is_for_more or has_plugin or _folder_of("torch_npu"))


def _stamp(folder: str) -> str:
    """Sum up the modules below a folder, and the other files of its packages."""
    found, packages = [], set()
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            each for each in folders if each.isidentifier() and each != "__pycache__"
        )
        if "__init__.py" in files or os.path.dirname(parent) in packages:
            packages.add(parent)
        for name in sorted(files):
            if parent in packages or name.endswith((".py", ".so")):
                with contextlib.suppress(OSError):
                    status = os.stat(os.path.join(parent, name))
                    found.append((parent, name, status.st_size, status.st_mtime_ns))
        if "pyvenv.cfg" in files:
            folders.clear()
    return hashlib.sha256(ascii(found).encode()).hexdigest()


def _editable(installed: list[importlib.metadata.Distribution]) -> dict[str, str]:
    """Stamp the code that can change while the version of its package stays the same."""
    prefixes = tuple(os.path.join(each, "") for each in (sys.prefix, sys.base_prefix))
    folders = {each for each in sys.path if not each.startswith(prefixes)}
    folders.discard(site.getusersitepackages())
    for each in installed:
        origin = json.loads(each.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            folders.add(unquote(urlparse(origin["url"]).path))
    return {each: _stamp(each) for each in sorted(set(map(os.path.realpath, folders)))}


def describe_packages() -> dict[str, Any]:
    found = list(importlib.metadata.distributions())
    return {
        "version": platform.python_version(),
        "include_dir": sysconfig.get_paths()["include"],
        "packages": sorted({f"{each.metadata['Name']}=={each.version}" for each in found}),
        "editable": _editable(found),
        "has_pytest": bool(importlib.util.find_spec("pytest")),
        "installed_torch_npu": _folder_of("torch_npu"),
    }


def describe_torch() -> dict[str, Any]:
    try:
        return _torch()
    except Exception as error:
        cause = error.__cause__ or error  # torch wraps the error of a device's package.
        return {"torch_error": f"{type(cause).__name__}: {cause}"}


if __name__ == "__main__":
    del sys.path[0]
    gc.disable()  # It slows torch's import.
    with open(sys.argv[1], "w") as file:
        json.dump(describe_torch() if sys.argv[2:] else describe_packages(), file)
    gc.freeze()

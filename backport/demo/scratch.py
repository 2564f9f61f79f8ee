"""A repository that holds a copy of the op library, with a bare remote."""

import importlib.util
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from backport.errors import BackportError
from backport.git import Repo

PACKAGE = "backport_ops"
# The basic variations find the demo's fault, so it saves the time of a search.
CONFIG = '[parity]\nbudget = 0\n\n[build.env]\nBACKPORT_OPS_CACHE = "build"\n'
_FILES = {
    "Makefile": f"PYTHON ?= python\n\nkernels:\n\t$(PYTHON) -m {PACKAGE}.build cpu\n",
    ".backport.toml": CONFIG,
    ".gitignore": "/build/\n__pycache__/\n",
}

Replacement = tuple[str, str, str]
"""A path within the package, a text in that file, and what replaces its first occurrence."""


class Scratch:
    def __init__(self, folder: Path, kernels: Collection[str]) -> None:
        """Create the repository. Only the named `kernels` are copied, to keep builds short."""
        if not all(map(importlib.util.find_spec, ("torch", "pytest"))):
            raise BackportError(
                "The demo needs torch and pytest.", "Install this package with its `ops` extra."
            )
        self.root, remote = folder / "clone", folder / "remote.git"
        self._copy_library(kernels)
        self.git = Repo(self.root / ".git", self.root).text
        self.git("init", "--quiet", "--bare", "--initial-branch=master", str(remote))
        self.git("init", "--quiet", "--initial-branch=master")
        self.git("remote", "add", "origin", str(remote))
        settings = {"user.name": "backport demo", "user.email": "demo@example.invalid"}
        for key, value in {**settings, "commit.gpgSign": "false", "core.hooksPath": "none"}.items():
            self.git("config", key, value)
        self.write(_FILES)

    def _copy_library(self, kernels: Collection[str]) -> None:
        spec = importlib.util.find_spec(PACKAGE)
        assert spec and spec.origin
        library = Path(spec.origin).parent
        # An editable install keeps the kernels beside the package; a wheel has them inside it.
        parent = library if (library / "kernels").is_dir() else library.parent
        package = self.root / PACKAGE
        skipped = shutil.ignore_patterns("__pycache__", "kernels", "samples", "reference")
        shutil.copytree(library, package, ignore=skipped)
        shutil.copytree(parent / "kernels", package / "kernels", ignore=skipped)
        for file in (package / "kernels").glob("*/*"):
            op = file.stem.removesuffix("_gemm")
            if (library / f"{op}.py").exists() and op not in kernels:
                file.unlink()

    def write(self, contents: Mapping[str, str]) -> None:
        for name, content in contents.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(content)

    def commit(self, message: str, edits: Sequence[Replacement] = ()) -> str:
        for name, old, new in edits:
            path = self.root / PACKAGE / name
            text = path.read_text()
            assert old in text, f"{name} no longer contains {old!r}"
            path.write_text(text.replace(old, new, 1))
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", message)
        return self.git("rev-parse", "HEAD")

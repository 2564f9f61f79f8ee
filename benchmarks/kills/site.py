"""A maintainer's dirty clone of a small extension library, which can be put back as it was."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from backport.secrets import environment_without_tokens
from benchmarks.kills.forge import REPOSITORY, Forge
from benchmarks.measure import git

_SETUP = """from setuptools import Extension, setup
setup(name="tiny", packages=["tiny"], ext_modules=[Extension("tiny._C", ["csrc/scale.c"])])
"""
_KERNEL = """#include <Python.h>
static PyObject* scale(PyObject* self, PyObject* x) {
  return PyObject_CallMethod(x, "mul", "i", 2);
}
static PyMethodDef methods[] = {{"scale", scale, METH_O, NULL}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", NULL, -1, methods};
PyMODINIT_FUNC PyInit__C(void) { return PyModule_Create(&module); }
"""
_FILES = {
    ".gitignore": "build/\n*.so\n",
    "notes.txt": "as at the fork\n",
    "setup.py": _SETUP,
    "csrc/scale.c": _KERNEL,
    "tiny/__init__.py": "",
    "tiny/scale.py": "from tiny import _C\n\n\ndef scale(x):\n    return _C.scale(x)\n",
    "tests/test_scale.py": "import torch\n\nfrom tiny.scale import scale\n\n\n"
    "def test_scale():\n    assert scale(torch.ones(3)).shape == (3,)\n",
}
_OUR_REFS = ("refs/heads/backport/", "refs/remotes/origin/backport/", "refs/backport/")


class Site:
    """`disk` holds all that a run writes. `outside` has the remote, and does not fill up."""

    def __init__(self, saved: Path, disk: Path, outside: Path) -> None:
        self._saved, self.outside = saved, outside
        self._saved_forges: dict[str, bytes] = {}
        self.forge: Forge | None = None
        self.home, self.remote = disk / "maintainer", outside / f"{REPOSITORY}.git"
        self.clone, self.reports = self.home / "clone", self.home / "reports"
        self._env = environment_without_tokens() | {
            "BACKPORT_CACHE_DIR": str(self.home / "cache"),
            "CCACHE_DISABLE": "1",
            "TMPDIR": str(self.home / "tmp"),
        }
        (self.home / "tmp").mkdir(parents=True)
        # With no sample hooks, there is less to copy for each run.
        init = ("init", "-q", "--template=", "--initial-branch=main")
        git(outside, *init, "--bare", str(self.remote))
        git(disk, *init, str(self.clone))
        self._git("config", "user.name", "Maintainer")
        self._git("config", "user.email", "maintainer@example.invalid")
        self._git("remote", "add", "origin", str(self.remote))
        # A forge does not die with its client.
        self._git("config", "remote.origin.receivePack", "setsid git receive-pack")
        self._commit("Start", _FILES)
        self._git("switch", "-qc", "2.x")
        self._commit("Word it for the release", {"notes.txt": "as 2.x has it\n"})
        self._git("switch", "-q", "main")
        self.clean = self._commit("Scale by three", {"csrc/scale.c": _KERNEL.replace("2", "3")})
        self.conflicting = self._commit("Word it anew", {"notes.txt": "as main has it\n"})
        # Only the compiler finds this fault, so `sync` has to bisect.
        unbuildable = _KERNEL.replace("2", "3") + "int size = sizeof(struct unknown);\n"
        self._commit("Add a size", {"csrc/scale.c": unbuildable})
        self._git("push", "-q", "origin", "main", "2.x")
        self._leave_work_lying_about()
        self.save("fresh")

    def _git(self, *args: str) -> str:
        return git(self.clone, *args)

    def _commit(self, message: str, files: dict[str, str]) -> str:
        for name, content in files.items():
            (self.clone / name).parent.mkdir(exist_ok=True)
            (self.clone / name).write_text(content)
        self._git("add", "-A")
        self._git("commit", "-qm", message)
        return self._git("rev-parse", "HEAD")

    def _leave_work_lying_about(self) -> None:
        (self.clone / "notes.txt").write_text("stashed\n")
        self._git("stash", "-q")
        (self.clone / "notes.txt").write_text("staged\n")
        self._git("add", "notes.txt")
        (self.clone / "notes.txt").write_text("not staged\n")
        (self.clone / "untracked.txt").write_text("untracked\n")

    @property
    def env(self) -> dict[str, str]:
        return self._env | (self.forge.env if self.forge else {})

    def save(self, name: str) -> None:
        for folder in (self.home, self.remote):
            shutil.copytree(folder, self._saved / name / folder.name, symlinks=True)
        if self.forge:
            self._saved_forges[name] = self.forge.saved()

    def has(self, name: str) -> bool:
        return (self._saved / name).exists()

    @contextmanager
    def restored(self, name: str, with_forge: bool = False) -> Iterator[None]:
        """Put everything back as it was saved, and serve the forge if there was one."""
        for folder in (self.home, self.remote):
            if folder.exists():
                shutil.rmtree(folder)
            shutil.copytree(self._saved / name / folder.name, folder, symlinks=True)
        if not with_forge and name not in self._saved_forges:
            yield
            return
        with closing(Forge(self.outside, self._saved_forges.get(name))) as self.forge:
            (self.clone / ".backport.toml").write_text(self.forge.config)
            try:
                yield
            finally:
                self.forge = None

    def published(self) -> list[str]:
        """The tree of each branch that was pushed, and all that the forge shows."""
        pushed = git(self.remote, "for-each-ref", "--format=%(refname) %(tree)", *_OUR_REFS)
        if not self.forge:
            pulls = (self.clone / ".git/backport/pull-requests").rglob("*.md")
            return [*pushed.splitlines(), *sorted(path.name for path in pulls)]
        # Each run makes commits with other ids, so they are named by their place.
        ours = git(self.remote, "rev-list", "--topo-order", "--branches=backport/", "^2.x").split()
        places = git(self.remote, "name-rev", "--name-only", *ours).split() if ours else []
        return [*pushed.splitlines(), *self.forge.shown(dict(zip(ours, places, strict=True)))]

    def belongings(self) -> dict[str, bytes | str]:
        """What is the maintainer's: files, index, config, HEAD, stash and refs."""
        own = [path for path in self.clone.rglob("*") if ".git" not in path.parts]
        own += [self.clone / ".git" / name for name in ("index", "config", "HEAD")]
        found: dict[str, bytes | str] = {str(p): p.read_bytes() for p in own if p.is_file()}
        rows = self._git("for-each-ref", "--format=%(refname) %(objectname)").splitlines()
        return found | dict(row.split() for row in rows if not row.startswith(_OUR_REFS))

    def complaints_of_git(self) -> str:
        for args in (("fsck", "--no-dangling"), ("fetch", "--dry-run"), ("worktree", "list")):
            done = subprocess.run(["git", *args], cwd=self.clone, capture_output=True, text=True)
            if done.returncode:
                return f"git {args[0]}: {done.stderr}"
        return ""

"""`backport init`: the workflows, and a config that says what was detected."""

import json
import re
import shlex
import textwrap
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Literal

from msgspec import Struct

from backport.ci.origin import LOCAL_ACTION, Origin
from backport.config.load import FILE_NAME
from backport.errors import UsageError
from backport.forge import remote_url
from backport.forge.address import locate
from backport.git import Tree
from backport.phrases import count
from backport.pipeline.workspace import RELEASE_BRANCH, Workspace
from backport.runs import unique
from backport.source.ops.roles import Layout

_REQUIREMENTS = re.compile(r"requirements([-_/](build|runtime|tests?))?\.txt")
_ENVIRONMENT_VARIABLE = re.compile(rb"""(?:getenv|environ\.get)\(\s*["']([A-Z][A-Z0-9_]+)["']""")
_MOST_BRANCHES = 5
# zizmor prefers `$/path`, which actionlint rejects. The checkout is the default branch's.
_USES_LOCAL_ACTION = f"./{LOCAL_ACTION} # zizmor: ignore[self-repository]"


class Written(Struct, frozen=True):
    path: str
    outcome: Literal["written", "unchanged", "kept"]


def initialize(
    workspace: Workspace, origin: Origin, runners: Mapping[str, Sequence[str]], force: bool
) -> list[Written]:
    """Write the workflows and the config. `force` replaces workflows, but never a config."""
    root = workspace.checkout
    if not root or not (head := workspace.repo.find("HEAD")):
        raise UsageError("There is no checkout with a commit here.", "Run this in the project.")
    project = _Project(workspace, workspace.repo.tree(head))
    files = project.workflows(origin, {"cpu": ["ubuntu-latest"], **runners})
    if not origin.action:
        files[f"{LOCAL_ACTION}/action.yml"] = _template("action.yml")
    written = [_write(root, path, text, force) for path, text in files.items()]
    # A new .backport.toml would hide the settings in pyproject.toml.
    pyproject = root / "pyproject.toml"
    if pyproject.is_file() and b"[tool.backport" in pyproject.read_bytes():
        return written
    if (root / FILE_NAME).exists():
        return [*written, Written(FILE_NAME, "kept")]
    return [*written, _write(root, FILE_NAME, project.config(), force)]


def _write(root: Path, name: str, text: str, force: bool) -> Written:
    path = root / name
    if path.exists():
        if path.read_text(encoding="utf-8-sig", errors="replace") == text:
            return Written(name, "unchanged")
        if not force:
            return Written(name, "kept")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return Written(name, "written")


def _template(name: str) -> str:
    return resources.files("backport.ci").joinpath("templates").joinpath(name).read_text("utf-8")


def _fill(text: str, **fields: str) -> str:
    return re.sub(r"@([A-Z]+)@", lambda found: fields[found[1]], text)


def _comment(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ")


def _quoted(value: str | Sequence[str]) -> str:
    """Encode as JSON, whose strings and lists are valid YAML and TOML too."""
    return json.dumps(value, ensure_ascii=False)


class _Project:
    """The facts about a project. They come only from the clone, so that `init` works offline."""

    def __init__(self, workspace: Workspace, tree: Tree) -> None:
        self.workspace, self.tree = workspace, tree
        repo, remote = workspace.repo, workspace.remote
        refs = ("refs/heads", f"refs/remotes/{remote}")
        listed = repo.text("for-each-ref", "--sort=-committerdate", "--format=%(refname)", *refs)
        prefix = re.compile(f"^refs/(heads|remotes/{re.escape(str(remote))})/")
        names = unique(prefix.sub("", ref) for ref in listed.split())
        default = repo.attempt("symbolic-ref", f"refs/remotes/{remote}/HEAD").out.decode().strip()
        usual = next((name for name in ("master", "main") if name in names), "main")
        self.source = workspace.config.source or prefix.sub("", default) or usual
        self.releases = [n for n in names if RELEASE_BRANCH.fullmatch(n) and n != self.source]
        layout = Layout(tree, workspace.config.layout)
        self.ops = list(layout.ops)
        self.devices = sorted({device for op in self.ops for device in layout.devices(op)})

    def workflows(self, origin: Origin, runners: Mapping[str, Sequence[str]]) -> dict[str, str]:
        matrix = [
            f"          - {{device: {device}, runner: {_quoted(labels)}}}"
            for device, labels in runners.items()
        ] + [
            f"          # - {{device: {device}, runner: {_quoted(['self-hosted', device])}}}"
            for device in self.devices
            if device not in runners
        ]
        listed = [
            f"--requirement={path}" for path in self.tree.files if _REQUIREMENTS.fullmatch(path)
        ]
        jobs = _template("jobs.yml")
        if origin.action and not origin.package:
            jobs = re.sub(r".*@PACKAGE@\n", "", jobs)
        package = _quoted(origin.package) if origin.package else "${{ vars.BACKPORT_PACKAGE }}"
        fields = {
            "SOURCE": _quoted(self.source),
            "ACTION": origin.action or _USES_LOCAL_ACTION,
            "PACKAGE": package,
            "MATRIX": "\n".join(matrix),
            "DEVICES": " ".join(runners),
            "REQUIREMENTS": shlex.join(["torch", "pytest", "ninja", "setuptools", *listed]),
        }
        return {
            f".github/workflows/{name}": _fill(_template(name) + jobs, CONTENTS=contents, **fields)
            for name, contents in (
                ("backport.yml", "write # to push the backport's branch"),
                ("backport-check.yml", "read"),
            )
        }

    def config(self) -> str:
        workspace = self.workspace
        address = locate(remote_url(workspace.repo, workspace.remote), workspace.config.pr)
        variables = unique(_ENVIRONMENT_VARIABLE.findall(self.tree.read("setup.py") or b""))
        reads = f"setup.py reads {b', '.join(variables).decode()}." if variables else ""
        kernels = ", ".join(self.devices) or "no device"
        releases = _quoted(self.releases[:_MOST_BRANCHES] or ["2.x"])
        return _fill(
            _template("config.toml"),
            BRANCHES=f"{'' if len(self.releases) == 1 else '# '}branches = {releases}",
            SOURCE=_quoted(self.source),
            BUILD=self._describe_build(),
            ENVIRONMENT=_comment(f"Variables for the build. {reads}"),
            KERNELS=f"Detected {count(len(self.ops), 'op')}, with kernels for {kernels}.",
            DEVICES=_quoted(self.devices or ["cpu"]),
            FORGE=f"Detected: {address.repository} on {address.kind}."
            if address
            else "The remote is on no known forge, so a pull request is written to a file.",
        )

    def _describe_build(self) -> str:
        found = [name for name in ("setup.py", "pyproject.toml", "Makefile") if name in self.tree]
        if not found:
            return "No build file was found, so nothing is built unless a command is set."
        return f"The build is detected from {' and '.join(found)}, unless a command is set."

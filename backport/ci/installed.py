"""Reads the workflows that use backport, as `init` wrote them or as people changed them."""

import re
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import Struct

from backport.ci.workflows import FOLDER, SYNC
from backport.errors import UsageError


class _Step(Struct):
    uses: str = ""
    inputs: dict[str, Any] = msgspec.field(default_factory=dict, name="with")


class _Job(Struct, rename="kebab"):
    uses: str = ""
    runs_on: Any = None
    permissions: Any = None
    strategy: Any = None
    steps: list[_Step] = []


class _Document(Struct):
    on: str | list[str] | dict[str, Any]
    jobs: dict[str, _Job]
    permissions: Any = None
    env: dict[str, str] = {}


class Workflow(Struct, frozen=True):
    path: str
    events: list[str]
    actions: list[str]
    """The actions of other repositories, as `owner/name@ref`."""
    runners: list[list[str]]
    """The labels of each runner that a job asks for."""
    variables: list[str]
    publishes_read_only: bool
    """A job publishes with the job's token, which lacks `contents: write`."""
    syncs: list[str]
    """The lines of its variable BACKPORT_SYNC."""


def find_workflows(root: Path) -> list[Workflow]:
    """Read the workflows that have `backport` in their file's name."""
    paths = sorted((root / FOLDER).glob("*backport*.y*ml"))
    return [parse(f"{FOLDER}/{path.name}", path.read_bytes()) for path in paths]


def sync_lines(root: Path) -> list[str]:
    """Return the branches and filters of the sync workflow, which people are meant to edit."""
    path = root / SYNC
    return parse(SYNC, path.read_bytes()).syncs if path.is_file() else []


def parse(path: str, content: bytes) -> Workflow:
    try:
        # This loader keeps every word a string; others read the key `on` as true.
        document = msgspec.convert(yaml.load(content, yaml.BaseLoader), _Document)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        raise UsageError(
            f"{path} is not a valid workflow: {' '.join(str(error).split())}",
            "Correct it, or delete it and run `backport init` again.",
        ) from None
    jobs = document.jobs.values()
    used = (step.uses for job in jobs for step in job.steps)
    return Workflow(
        path,
        [document.on] if isinstance(document.on, str) else list(document.on),
        sorted({name for name in used if "@" in name}),
        [labels for job in jobs for labels in _runners(job)],
        sorted({name.decode() for name in re.findall(rb"\$\{\{ *vars\.(\w+) *\}\}", content)}),
        any(_publishes_read_only(job, document.permissions) for job in jobs),
        list(filter(None, map(str.strip, document.env.get("BACKPORT_SYNC", "").splitlines()))),
    )


def _runners(job: _Job) -> list[list[str]]:
    """Return the labels that are written out: in `runs-on`, or in release 5bc561d's matrix."""
    matrix = job.strategy.get("matrix") if isinstance(job.strategy, dict) else None
    rows = matrix.get("include", ()) if isinstance(matrix, dict) else ()
    values = [job.runs_on, *(row.get("runner") for row in rows if isinstance(row, dict))]
    lists: list[list[Any]] = [value if isinstance(value, list) else [value] for value in values]
    return [each for each in lists if all(isinstance(x, str) and "${{" not in x for x in each)]


def _publishes_read_only(job: _Job, inherited: Any) -> bool:
    scopes = inherited if job.permissions is None else job.permissions
    publishes = any(
        step.inputs.get("step") in ("all", "update", "publish") and "token" not in step.inputs
        for step in job.steps
    )
    return publishes and isinstance(scopes, dict) and scopes.get("contents") != "write"

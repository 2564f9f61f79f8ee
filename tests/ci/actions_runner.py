"""Runs a workflow's own jobs and steps, in order, as much like GitHub's runner as they need.

Shell steps and the local action really run. GitHub's own actions are played here.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import yaml

from tests.forge.github_state import REPOSITORY, ROBOT

_TOKEN = re.compile(r"'[^']*'|[\w.-]+\(?|!=|==|&&|\|\||!")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not ", "==": "==", "!=": "!="}
_FUNCTIONS = {"startsWith": str.startswith, "cancelled": lambda: False, "fromJSON": json.loads}


def evaluate(expression, context):
    def translate(found):
        word = found[0]
        if word in _OPERATORS or word[0] == "'" or word.endswith("("):
            return _OPERATORS.get(word, word)
        value = context
        for key in word.split("."):
            value = value.get(key, "") if isinstance(value, dict) else ""
        return repr(value)

    bare = expression.removeprefix("${{").removesuffix("}}")
    return eval(f"({_TOKEN.sub(translate, bare)})", dict(_FUNCTIONS))


def expand(text, context):
    return re.sub(r"\$\{\{.*?\}\}", lambda found: str(evaluate(found[0], context)), str(text))


def _expand_all(values, context):
    return {key: expand(value, context) for key, value in (values or {}).items()}


def read_outputs(path):
    pattern = re.compile(r"^([\w-]+)(?:=([^\n]*)|<<(\w+)\n(.*?)\n\3)$", re.MULTILINE | re.DOTALL)
    return {found[1]: found[2] or found[4] or "" for found in pattern.finditer(path.read_text())}


def job_environment(github, folder, event, token, event_name=""):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "event.json").write_text(json.dumps(event))
    for name in ("output", "summary"):
        (folder / name).write_text("")
    return {
        "GITHUB_SERVER_URL": github.url,
        "GITHUB_API_URL": github.api_url,
        "GITHUB_REPOSITORY": REPOSITORY,
        "GITHUB_RUN_ID": "1",
        "GITHUB_EVENT_NAME": event_name,
        "GITHUB_EVENT_PATH": str(folder / "event.json"),
        "GITHUB_OUTPUT": str(folder / "output"),
        "GITHUB_STEP_SUMMARY": str(folder / "summary"),
        "GITHUB_TOKEN": token,
    }


def shallow_checkout(github, path, branch="master"):
    """One commit of one branch, and no credentials, as actions/checkout leaves it."""
    source = f"file://{github.folder}/{REPOSITORY}.git"
    subprocess.run(["git", "clone", "-q", "--depth=1", "-b", branch, source, path], check=True)
    subprocess.run(["git", "-C", path, "remote", "set-url", "origin", github.clone_url], check=True)


def triggers(document, event_name, event):
    """Whether the workflow's `on` lets this event through."""
    on = document[True]  # YAML reads `on` as true.
    filters = on.get(event_name) if isinstance(on.get(event_name), dict) else {}
    branch = event.get("ref", "").removeprefix("refs/heads/")
    return (
        event_name in on
        and ("types" not in filters or event["action"] in filters["types"])
        and any(fnmatchcase(branch, pattern) for pattern in filters.get("branches", ["*"]))
    )


@dataclass
class Job:
    folder: Path
    context: dict
    failed: bool = False
    log: str = ""
    outputs: dict = field(default_factory=dict)
    steps: dict = field(default_factory=dict)
    environments: list = field(default_factory=list)
    """The variables that the workflow gave to each step."""

    @property
    def workspace(self):
        return self.folder / "workspace"


class Run:
    def __init__(
        self, github, folder, workflow, event_name, event, offline=(), after=None, secrets=()
    ):
        """A job for a runner with an `offline` label waits for ever, and so do those that need it.

        `after(run, name)` is called when a job has ended.
        """
        self.github, self.folder, self.event_name = github, folder, event_name
        self.event = {**event, "repository": {"default_branch": "master"}}
        self.offline, self.after = set(offline), after or (lambda run, name: None)
        self.jobs, self.artifacts, self._ids = {}, {}, itertools.count(1)
        path = f".github/workflows/{workflow}"
        document = self._read(path)
        if triggers(document, event_name, event) and github.starts(event_name, path):
            context = {"github": {"event": self.event}, "secrets": dict(secrets)}
            self._workflow(document, context | {"env": document.get("env", {})}, limit=None)

    def _read(self, path):
        return yaml.safe_load(self.github.git(REPOSITORY, "show", f"master:{path}"))

    def _workflow(self, document, context, limit):
        ended = {}
        for name, job in document["jobs"].items():
            names = job.get("needs", [])
            names = [names] if isinstance(names, str) else names
            if not set(names) <= ended.keys() or self.offline & set(job.get("runs-on", ())):
                continue
            own = context | {"needs": {each: ended[each] for each in names}}
            ended[name] = {"outputs": {}, "passed": False}
            if not _runs(job, own, not all(ended[each]["passed"] for each in names)):
                continue
            for scope, level in job["permissions"].items() if limit else ():
                assert limit[scope] in (level, "write"), "a called workflow can only give up rights"
            rows = job.get("strategy", {}).get("matrix", {}).get("include", [{}])
            for matrix in evaluate(rows, own) if isinstance(rows, str) else rows:
                own |= {"matrix": matrix}
                if "uses" in job:
                    given = context | {"inputs": _expand_all(job["with"], own), "env": {}}
                    given["secrets"] = _expand_all(job.get("secrets"), own)
                    self._workflow(self._read(job["uses"][2:]), given, job["permissions"])
                    continue
                label = "-".join([name, *filter(None, [matrix.get("device")])])
                self.jobs[label] = done = self._job(label, job, own)
                ended[name] = {"outputs": done.outputs, "passed": not done.failed}
                ended[name]["result"] = "failure" if done.failed else "success"
                self.after(self, label)

    def _job(self, label, definition, context):
        token = self.github.token(ROBOT, definition["permissions"])
        context = context | {"github": context["github"] | {"token": token}}
        folder = self.folder / f"{label}-{next(self._ids)}"
        job = Job(folder, context | {"runner": {"environment": "self-hosted"}})
        job.steps = self._steps(job, definition["steps"], job.context, {})
        job.outputs = _expand_all(definition.get("outputs"), {"steps": job.steps})
        return job

    def _steps(self, job, steps, context, env):
        context = context | {"steps": {}}
        for step in steps:
            if not _runs(step, context, job.failed):
                continue
            inputs = _expand_all(step.get("with"), context)
            own = _expand_all(step.get("env"), context)
            job.environments.append(own)
            if "run" in step:
                outputs = self._shell(job, expand(step["run"], context), env | own)
            elif step["uses"].startswith("./"):
                outputs = self._composite(job, job.workspace / step["uses"], inputs, own)
            else:
                name = step["uses"].removeprefix("actions/").partition("@")[0].replace("-", "_")
                outputs = getattr(self, f"_{name}")(job, inputs)
            context["steps"][step.get("id")] = {"outputs": outputs}
        return context["steps"]

    def _composite(self, job, path, given, own):
        action = yaml.safe_load((path / "action.yml").read_text())
        assert given.keys() <= action["inputs"].keys()
        inputs = {k: expand(v["default"], job.context) for k, v in action["inputs"].items()} | given
        context, env = job.context | {"inputs": inputs}, own | {"GITHUB_ACTION_PATH": str(path)}
        steps = self._steps(job, action["runs"]["steps"], context, env)
        return {k: expand(v["value"], {"steps": steps}) for k, v in action["outputs"].items()}

    def _shell(self, job, script, own):
        env = os.environ | job_environment(self.github, job.folder, self.event, "", self.event_name)
        # A fresh machine: no git identity, no cache, and backport on PATH.
        env |= {"HOME": str(job.folder), "RUNNER_TEMP": str(job.folder)}
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=job.workspace,
            env=env | own,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert "Traceback (most recent call last)" not in done.stdout, done.stdout
        job.log += done.stdout
        job.failed |= done.returncode != 0
        return read_outputs(job.folder / "output")

    def _checkout(self, job, inputs):
        assert inputs["persist-credentials"] == "False"
        shallow_checkout(self.github, job.workspace, inputs["ref"])

    def _upload_artifact(self, job, inputs):
        source = job.workspace / inputs["path"]
        return {"artifact-id": self.upload(inputs["name"], source) if source.exists() else ""}

    def upload(self, name, source):
        """Any job may write any name. That deletes the old artifact, and gives a new id."""
        self.artifacts[name] = self.folder / "artifacts" / str(next(self._ids))
        shutil.copytree(source, self.artifacts[name])
        return self.artifacts[name].name

    def _download_artifact(self, job, inputs):
        patterns = inputs.get("pattern", "").strip("{}").split(",")
        found = {
            name: path
            for name, path in self.artifacts.items()
            if name == inputs.get("name")
            or path.name == inputs.get("artifact-ids")
            or any(fnmatchcase(name, pattern) for pattern in patterns)
        }
        job.failed |= not found and "pattern" not in inputs
        for name, path in found.items():
            # From version 5, the only match gets no folder of its own.
            shutil.copytree(path, job.workspace / inputs["path"] / (name if len(found) > 1 else ""))


def _runs(part, context, after_failure):
    condition = part.get("if", "'always'")
    return ("cancelled()" in condition or not after_failure) and bool(evaluate(condition, context))

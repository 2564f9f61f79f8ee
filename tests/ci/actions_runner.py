"""Runs a workflow's own jobs and steps, in order, as much like GitHub's runner as they need.

Shell steps and the local action really run. GitHub's own actions are played here.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.forge.github_state import REPOSITORY, ROBOT

_TOKEN = re.compile(r"'[^']*'|[\w.-]+\(?|!=|==|&&|\|\||!")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not ", "==": "==", "!=": "!="}
_FUNCTIONS = {"startsWith": lambda text, start: text.startswith(start), "cancelled": lambda: False}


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


def read_outputs(path):
    pattern = re.compile(r"^([\w-]+)(?:=([^\n]*)|<<(\w+)\n(.*?)\n\3)$", re.MULTILINE | re.DOTALL)
    return {found[1]: found[2] or found[4] or "" for found in pattern.finditer(path.read_text())}


def job_environment(github, folder, event, token):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "event.json").write_text(json.dumps(event))
    for name in ("output", "summary"):
        (folder / name).write_text("")
    return {
        "GITHUB_SERVER_URL": github.url,
        "GITHUB_API_URL": github.api_url,
        "GITHUB_REPOSITORY": REPOSITORY,
        "GITHUB_RUN_ID": "1",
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


@dataclass
class Job:
    folder: Path
    context: dict
    failed: bool = False
    log: str = ""
    outputs: dict = field(default_factory=dict)
    steps: dict = field(default_factory=dict)

    @property
    def workspace(self):
        return self.folder / "workspace"


class Run:
    def __init__(self, github, folder, workflow, event_name, event, lost=()):
        """The runners of the `lost` devices die before their first step."""
        self.github, self.folder, self.event, self.jobs = github, folder, event, {}
        self.artifacts = folder / "artifacts"
        text = github.git(REPOSITORY, "show", f"master:.github/workflows/{workflow}")
        document = yaml.safe_load(text)
        assert event["action"] in document[True][event_name]["types"]  # YAML reads `on` as true.
        needs = {}
        for name, job in document["jobs"].items():
            event = {**event, "repository": {"default_branch": "master"}}
            context = {"github": {"event": event}, "needs": needs}
            blocked = any(done.failed for done in self.jobs.values())
            if not _runs(job, context, blocked):
                continue
            for matrix in job.get("strategy", {}).get("matrix", {}).get("include", [{}]):
                if matrix.get("device") not in lost:
                    label = "-".join([name, *filter(None, [matrix.get("device")])])
                    self.jobs[label] = self._job(label, job, context | {"matrix": matrix})
                    needs[name] = {"outputs": self.jobs[label].outputs}

    def _job(self, label, definition, context):
        token = self.github.token(ROBOT, definition["permissions"])
        context = context | {"github": context["github"] | {"token": token}}
        job = Job(self.folder / label, context | {"runner": {"environment": "self-hosted"}})
        job.steps = self._steps(job, definition["steps"], job.context, {})
        for name, value in definition.get("outputs", {}).items():
            job.outputs[name] = expand(value, {"steps": job.steps})
        return job

    def _steps(self, job, steps, context, env):
        context = context | {"steps": {}}
        for step in steps:
            if not _runs(step, context, job.failed):
                continue
            inputs = {key: expand(value, context) for key, value in step.get("with", {}).items()}
            if "run" in step:
                own = {key: expand(value, context) for key, value in step.get("env", {}).items()}
                outputs = self._shell(job, expand(step["run"], context), env | own)
            elif step["uses"].startswith("./"):
                outputs = self._composite(job, job.workspace / step["uses"], inputs)
            else:
                name = step["uses"].removeprefix("actions/").partition("@")[0].replace("-", "_")
                outputs = getattr(self, f"_{name}")(job, inputs)
            context["steps"][step.get("id")] = {"outputs": outputs}
        return context["steps"]

    def _composite(self, job, path, given):
        action = yaml.safe_load((path / "action.yml").read_text())
        assert given.keys() <= action["inputs"].keys()
        inputs = {k: expand(v["default"], job.context) for k, v in action["inputs"].items()} | given
        context, env = job.context | {"inputs": inputs}, {"GITHUB_ACTION_PATH": str(path)}
        steps = self._steps(job, action["runs"]["steps"], context, env)
        return {k: expand(v["value"], {"steps": steps}) for k, v in action["outputs"].items()}

    def _shell(self, job, script, own):
        env = os.environ | job_environment(self.github, job.folder, self.event, token="")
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
        if (source := job.workspace / inputs["path"]).exists():
            shutil.copytree(source, self.artifacts / inputs["name"])

    def _download_artifact(self, job, inputs):
        to = job.workspace / inputs["path"]
        if "name" in inputs:
            shutil.copytree(self.artifacts / inputs["name"], to)
        for pattern in filter(None, inputs.get("pattern", "").strip("{}").split(",")):
            for artifact in self.artifacts.glob(pattern):
                shutil.copytree(artifact, to / artifact.name)


def _runs(part, context, after_failure):
    condition = part.get("if", "'always'")
    return ("cancelled()" in condition or not after_failure) and bool(evaluate(condition, context))

"""Makes the text of the workflows from the templates.

They pass actionlint and zizmor. Two of zizmor's audits are waived in place: the `workflow_run`
trigger, and the `./` form of a local action. Under nektos/act they have run with checkout 7.0.1 and
download-artifact 8.0.1.
"""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from importlib import resources
from textwrap import indent

from msgspec import Struct

from backport.ci.origin import LOCAL_ACTION, Origin
from backport.ci.resolver import key_fields

FOLDER = ".github/workflows"
MAIN = f"{FOLDER}/backport.yml"
JOBS = f"{FOLDER}/backport-jobs.yml"
NOTICE = f"{FOLDER}/backport-check.yml"
SYNC = f"{FOLDER}/backport-sync.yml"
HOSTED_RUNNER = "ubuntu-latest"
# zizmor prefers `$/path`, which actionlint rejects. The checkout is the default branch's.
_USES_LOCAL_ACTION = f"./{LOCAL_ACTION} # zizmor: ignore[self-repository]"
_UPLOAD = "actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0"
_USUAL_RELEASES = ("[0-9]*", "[rv][0-9]*", "release**", "stable**", "maint**", "support**")
_IS_USUAL_RELEASE = re.compile(r"[rv]?\d[^/]*|(release|stable|maint|support).*")
_PULL_REQUEST_TARGET = """\
  # On a public repository, an Actions policy must allow this event.
  pull_request_target:
    types: [closed, labeled, opened, reopened, synchronize, edited]"""
_PULL_REQUEST_FILTER = """\
      && (github.event.action != 'edited' || github.event.changes.base)
      && (github.event.pull_request.state != 'open'
      || github.event.pull_request.base.ref != github.event.repository.default_branch)"""
_ONE_WRITER_AT_A_TIME = """\
    # If a third job arrives, GitHub cancels the one that waits. `publish` then adds its result.
    concurrency: backport-add-${{ github.run_id }}-${{ inputs.name }}"""


class Choices(Struct, frozen=True):
    """What the user told `init`."""

    origin: Origin
    runners: Mapping[str, Sequence[str]]
    """The labels of each device's runner."""
    pull_request_target: bool = False
    syncs: Sequence[str] = ()
    """A line for each branch that gets a weekly sync: its name, and then its filters."""


class Branches(Struct, frozen=True):
    default: str
    source: str
    releases: Sequence[str]
    """Names and globs."""


def workflows(
    choices: Choices, branches: Branches, requirements: Sequence[str], keys: Sequence[str] = ()
) -> dict[str, str]:
    """Return the text of each file that CI needs, by its path."""
    origin = choices.origin
    package = quoted(origin.package) if origin.package else "${{ vars.BACKPORT_PACKAGE }}"
    installs_itself = origin.action and not origin.package
    common = {
        "ACTION": origin.action or _USES_LOCAL_ACTION,
        "PACKAGE": "" if installs_itself else f"          package: {package}",
        "CHECKOUT": _part("checkout"),
        "UPLOAD": _UPLOAD,
        "DEVICES": " ".join(choices.runners),
        "PREPARE": _part("prepare", REQUIREMENTS=shlex.join(requirements)),
        "CALL": _part("call", **key_fields(keys)),
        **key_fields(keys),
    }
    triggers = _triggers(branches, choices.pull_request_target)
    files = {
        MAIN: fill(template("backport.yml"), **common, **triggers),
        JOBS: fill(template("backport-jobs.yml"), **common, JOBS=_jobs(choices.runners, common)),
        NOTICE: fill(template("backport-check.yml"), **triggers),
    }
    if choices.syncs:
        files[SYNC] = _sync(choices, common)
    if not origin.action:
        files[f"{LOCAL_ACTION}/action.yml"] = template("action.yml")
    return files


def _sync(choices: Choices, common: Mapping[str, str]) -> str:
    runners = choices.runners
    tries = (_part("try", **common, DEVICE=name, RUNNER=quoted(runners[name])) for name in runners)
    outputs = (f"${{{{ needs.try-{device}.outputs.failed }}}}" for device in runners)
    return fill(
        template("backport-sync.yml"),
        **common,
        LINES=indent("\n".join(choices.syncs), " " * 4),
        TRIES="\n\n".join(tries),
        NEEDS=", ".join(f"try-{device}" for device in runners),
        FAILED=indent("\n".join(outputs), " " * 12),
    )


def _triggers(branches: Branches, pull_request_target: bool) -> dict[str, str]:
    # A push runs the workflow of its own branch. So only one to the default branch may start the
    # jobs, and another source branch sends a notice, as a release branch does.
    others = (name for name in (*branches.releases, branches.source) if name != branches.default)
    unusual = (name for name in others if not _IS_USUAL_RELEASE.fullmatch(name))
    releases = quoted([*_USUAL_RELEASES, *dict.fromkeys(map(_as_filter, unusual))])
    if pull_request_target:
        merges, condition, notices = _PULL_REQUEST_TARGET, _PULL_REQUEST_FILTER, ""
    else:
        merges, condition = f"  push:\n    branches: [{quoted(_as_filter(branches.default))}]", ""
        notices = (
            "  pull_request:\n    types: [opened, reopened, synchronize, edited]\n"
            f"    branches-ignore: [{quoted(_as_filter(branches.source))}]"
        )
    return {"MERGES": merges, "FILTER": condition, "NOTICES": notices, "RELEASES": releases}


def _as_filter(glob: str) -> str:
    """Write a name or a glob as GitHub's filters do, where `+` and `?` repeat a character."""
    return re.sub(r"[*?]+", "**", glob).replace("+", r"\+")


def _jobs(runners: Mapping[str, Sequence[str]], common: Mapping[str, str]) -> str:
    """Return the jobs after `pick`. No device's result waits for another device's runner."""

    def writer(job: str, name: str, needs: Sequence[str], **fields: str) -> str:
        devices = [device for device in runners if f"verify-{device}" in needs]
        fields |= {"NEEDS": ", ".join(["pick", *needs]), "DOWNLOADS": _downloads(devices)}
        return _part(
            "write", **{"QUEUE": "", "STEP": "update", **common, **fields}, JOB=job, NAME=name
        )

    jobs = {"draft": writer("draft", "Draft", [], WHEN="needs.pick.outputs.verify == 'true'")}
    for device, labels in runners.items():
        verify, add = f"verify-{device}", f"add-{device}"
        jobs[verify] = _part(
            "verify", **common, DEVICE=device, RUNNER=quoted(labels), DOWNLOADS=_downloads([])
        )
        if len(runners) > 1:
            name = f"Add the result of {device}"
            jobs[add] = writer(
                add,
                name,
                ["draft", verify],
                WHEN=_has_artifact(verify),
                QUEUE=_ONE_WRITER_AT_A_TIME,
            )
    has_plan = "needs.pick.outputs.plan != ''"
    last = writer("publish", "Publish", list(jobs), WHEN=has_plan, STEP="publish")
    return "\n".join([*jobs.values(), last, _part("report", **common)])


def _downloads(devices: Sequence[str]) -> str:
    folders = {"pick": "picked"} | {f"verify-{name}": f"verified-{name}" for name in devices}
    return "\n".join(
        _part("download", FROM=job, FOLDER=folder, WHEN=_has_artifact(job))
        for job, folder in folders.items()
    )


def _has_artifact(job: str) -> str:
    # Under nektos/act, the output of a skipped job is not empty.
    return f"needs.{job}.result != 'skipped' && needs.{job}.outputs.artifact != ''"


def _part(name: str, /, **fields: str) -> str:
    return fill(template(f"parts/{name}.yml"), **fields).removesuffix("\n")


def template(name: str) -> str:
    return resources.files("backport.ci").joinpath(f"templates/{name}").read_text("utf-8")


def fill(text: str, /, **fields: str) -> str:
    """Replace each `@FIELD@`. A line that has only an empty field is removed."""
    text = re.sub(r"(?m)^@([A-Z]+)@\n", lambda found: found[0] if fields[found[1]] else "", text)
    return re.sub(r"@([A-Z]+)@", lambda found: fields[found[1]], text)


def quoted(value: str | Sequence[str]) -> str:
    """Encode as JSON, whose strings and lists are valid YAML and TOML too."""
    return json.dumps(value, ensure_ascii=False)

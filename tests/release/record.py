"""Records what a release prints and stores, so that later ones can be held to it.

    python -m tests.release.record PYTHON_OF_THAT_RELEASE tests/release/COMMIT

The paths in the recording are those of `PLACE`. Tests unpack it somewhere else.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.parity import toy
from tests.support.project import Project

PLACE = Path("/tmp/release")
GIT_CONFIG = (
    "[user]\nname = Maintainer\nemail = maintainer@example.invalid\n"
    "[init]\ndefaultBranch = master\ntemplateDir =\n"
)
CONFIG = """\
version = 1
branches = ["2.x"]
source = "master"
remote = "origin"
resolve = "safe"
signoff = true
python = ".venv/bin/python"

[build]
command = "make extension"
env = { WITH_OPS = "1" }
timeout = 600
device-flags = { cuda = ["-DWITH_CUDA"] }

[parity]
tests = ["tests/test_smoke.py"]
timeout = 60
tolerance = { float16 = { rtol = 5e-3, atol = 1e-3 } }
require-devices = ["cuda"]
references = { nms = "mylib.reference:nms" }
coverage-floor = 80
cpp-coverage = true

[layout]
ops = { rotary = ["csrc/rope*"] }
devices = { npu = ["csrc/vendor_chip"] }

[pr]
forge = "github"
api-url = "https://git.example.invalid/api/v3"
repository = "acme/kernels"
push-remote = "mine"
branch = "bp/{target}/{id}"
title = "{subject} ({target})"
labels = ["backport"]
copy-labels = ["op: *"]
reviewers = ["acme/ops"]
assignees = ["maintainer"]
assign-author = true
milestone = "{target}"
draft = true
auto-merge = "rebase"
label-prefix = "port "

[branch."1.x"]
resolve = "none"
pr.reviewers = ["acme/support"]
"""
# These change nothing, so a test can run them again on the stored clone.
READING = {
    "missing": ["missing"],
    "status": ["status"],
    "clean-pick": ["pick", "kernel", "--dry-run"],
    "conflict": ["pick", "clash", "--dry-run"],
    "already-present": ["pick", "2.x", "--dry-run"],
    "audit": ["audit", "2.x..by-hand", "kernel", "docs"],
    "bad-usage": ["pick", "absent"],
}
DESCRIBE_API = """
import inspect, json, msgspec
from backport import api

def describe(value):
    if inspect.isfunction(value):
        return parameters(value)
    if issubclass(value, msgspec.Struct):
        return parameters(value)
    return [name for name in dir(value) if name[0] != "_" and not hasattr(Exception, name)]

def parameters(value):
    found = inspect.signature(value).parameters.values()
    return [[each.name, each.kind.name, each.default is each.empty] for each in found]

print(json.dumps({name: describe(getattr(api, name)) for name in api.__all__}))
"""


def history():
    project = Project.create(PLACE)
    project.git("remote", "set-url", "origin", "../remote.git")
    project.fork(toy.SKELETON | toy.op("twice") | {"notes.txt": "one\n"})
    project.commit("Say two", {"notes.txt": "two\n"}, on="2.x")
    for tag, files in {
        "kernel": toy.kernel("twice", "y[i] = x[i] + x[i];"),
        "docs": {"docs/twice.md": "It doubles.\n"},
        "clash": {"notes.txt": "three\n"},
    }.items():
        project.git("tag", tag, project.commit(f"Change the {tag}", files))
    project.git("branch", "by-hand", "2.x")
    project.commit("Port", {"docs/twice.md": "It doubles.\n", "more.txt": "1\n"}, on="by-hand")
    return project


def main(python, folder):
    shutil.rmtree(PLACE, ignore_errors=True)
    (PLACE / "home").mkdir(parents=True)
    (PLACE / "home/.gitconfig").write_text(GIT_CONFIG)
    os.environ.update(HOME=str(PLACE / "home"), GIT_CONFIG_NOSYSTEM="1", COLUMNS="100")
    project = history()

    def run(*args):
        return subprocess.run([python, *args], cwd=project.root, capture_output=True, text=True)

    def backport(*args):
        return run("-m", "backport", *args)

    (folder / "json").mkdir(parents=True, exist_ok=True)
    usage = backport("--help").stdout
    commands = [line.split()[0] for line in usage.partition("Commands:\n")[2].splitlines()]
    pages = [usage, *(backport(command, "--help").stdout for command in commands)]
    (folder / "help.txt").write_text("\n".join(pages))
    (folder / "api.json").write_text(run("-c", DESCRIBE_API).stdout)
    (folder / "config.toml").write_text(CONFIG)

    for name in ("kernel", "docs"):
        backport("pick", name, "--no-build", "--no-push", "--report-dir", f"../{name}-picked")
        backport("verify", "--picked", f"../{name}-picked", "--report-dir", f"../{name}-on-cpu")
    backport("publish", "../kernel-picked", "../kernel-on-cpu", "--expect", "npu")
    backport("pick", "clash", "--no-build", "--squash", "-l", "kernels")
    backport("clean")
    for name, args in READING.items():
        done = backport(*args, "--json")
        recorded = {"exit_code": done.returncode, "output": json.loads(done.stdout)}
        (folder / f"json/{name}.json").write_text(json.dumps(recorded, indent=1) + "\n")

    with tarfile.open(folder / "stored.tar.gz", "w:gz") as archive:
        for path in sorted(PLACE.iterdir()):
            if path.name != "home":
                archive.add(path, path.name, filter=without_logs)


def without_logs(member):
    """Logs name the paths of the recording machine, and nothing reads them."""
    member.uname = member.gname = ""
    return None if "logs" in member.name.split("/") else member


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).resolve())

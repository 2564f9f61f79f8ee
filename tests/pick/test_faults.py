"""A short run of the benchmark that kills picks, races them and fills their disk."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.kills.__main__ import PRIVATE_MOUNTS
from benchmarks.kills.site import Site
from benchmarks.kills.trial import Scenario, Trial

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

FULL_DISK = """
import sys
from pathlib import Path
from benchmarks.kills.__main__ import Site, Trial, scenarios, small_disk

site = Site(Path(sys.argv[1]), small_disk(Path(sys.argv[1])))
for scenario in scenarios(site, build=False, only=[]):
    assert Trial(scenario, "full disk", 0.0).run(site) == (True, []), scenario
    assert Trial(scenario, "full disk", "git merge-tree", 3).run(site)[1] == [], scenario
"""


@pytest.fixture
def site(home, tmp_path):
    site = Site(tmp_path, tmp_path)
    site.save("fresh")
    return site


def unbuilt(site):
    return Scenario.observe(site, "unbuilt", "fresh", 0, "pick", site.clean, "--no-build")


def test_a_kill_in_the_middle_of_a_build_leaves_no_process(site):
    args = ("pick", site.clean, "--python", sys.executable)
    scenario = Scenario.observe(site, "verified", "fresh", 0, *args)
    building = next(name for name in scenario.boundaries if name.startswith("Building"))
    assert Trial(scenario, "kill", building).run(site) == (True, [])


def test_the_survivor_of_a_race_finishes(site):
    assert Trial(unbuilt(site), "race", "git merge-tree").run(site)[1] == []


def test_the_trial_notices_harm(site):
    scenario = unbuilt(site)
    hook = site.clone / ".git/hooks/pre-push"
    site.restore("fresh")
    hook.write_text("#!/bin/sh\ngit tag -f stray; rm -f untracked.txt; exit 1\n")
    hook.chmod(0o755)
    site.save("harmful")
    harmful = Scenario(**vars(scenario) | {"start": "harmful"})
    _, broken = Trial(harmful, "kill", "git rev-parse").run(site)
    for sign in ("untracked.txt", "refs/tags/stray", "the same command then failed"):
        assert sign in "\n".join(broken)


def test_a_full_disk_is_an_error_that_passes(home, tmp_path):
    if subprocess.run([*PRIVATE_MOUNTS, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no mount namespace")
    command = [*PRIVATE_MOUNTS, sys.executable, "-c", FULL_DISK, tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

"""A short run of the benchmark that kills commands, races them and fills their disk."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.kills.scenarios import scenarios
from benchmarks.kills.site import Site
from benchmarks.kills.trial import IN_RESOLVER, Trial
from benchmarks.kills.workers import PRIVATE_MOUNTS

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

FULL_DISK = """
import sys
from pathlib import Path
from benchmarks.kills.__main__ import Site, Trial, scenarios, small_disk

folder = Path(sys.argv[1])
site = Site(folder / "saved", small_disk(folder / "disk"), folder)
for scenario in scenarios(site, False, ["unbuilt", "pausing", "continuing", "syncing"]):
    assert Trial(scenario, "full disk", 0.0).run(site) == (True, []), scenario
    assert Trial(scenario, "full disk", "git merge-tree", 3).run(site)[1] == [], scenario
"""


@pytest.fixture
def site(home, tmp_path):
    return Site(tmp_path / "saved", tmp_path, tmp_path)


def observed(site, name):
    [scenario] = scenarios(site, build=True, only=[name])
    return scenario


def test_a_kill_in_the_middle_of_a_build_leaves_no_process(site):
    scenario = observed(site, "verified")
    building = next(name for name in scenario.boundaries if name.startswith("Building"))
    assert Trial(scenario, "kill", building).run(site) == (True, [])


def test_a_kill_while_the_resolver_works_leaves_no_process_and_no_half_answer(site):
    assert Trial(observed(site, "resolving"), "kill", IN_RESOLVER).run(site) == (True, [])


def test_the_survivor_of_a_race_finishes(site):
    assert Trial(observed(site, "unbuilt"), "race", "git merge-tree").run(site) == (True, [])


def test_the_trial_notices_harm(site):
    scenario = observed(site, "unbuilt")
    with site.restored("fresh"):
        (hook := site.clone / ".git/hooks/pre-push").parent.mkdir()
        hook.write_text("#!/bin/sh\ngit tag -f stray; rm -f untracked.txt; exit 1\n")
        hook.chmod(0o755)
        site.save("harmful")
    _, broken = Trial(replace(scenario, start="harmful"), "kill", "git rev-parse").run(site)
    for sign in ("untracked.txt", "refs/tags/stray", "the same command then failed"):
        assert sign in "\n".join(broken)


def test_the_trial_notices_a_second_comment(site):
    scenario = observed(site, "commenting")
    with site.restored(scenario.start):
        site.forge.server.add_comment(1, "maintainer", "Twice")
        site.save("twice")
    trial = Trial(replace(scenario, start="twice"), "kill after write", scenario.writes)
    stopped, [broken] = trial.run(site)
    assert stopped and "something else was published" in broken and "+Twice" in broken


def test_a_full_disk_is_an_error_that_passes(home, tmp_path):
    if subprocess.run([*PRIVATE_MOUNTS, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no mount namespace")
    command = [*PRIVATE_MOUNTS, sys.executable, "-c", FULL_DISK, tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

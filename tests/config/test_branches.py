"""Release branches: their names, their order and patterns for them."""

import pytest

from backport.config import Config
from backport.config.branches import looks_like_release, newest_first
from backport.config.pr import PullRequestConfig
from backport.config.targets import expand, is_release
from backport.errors import UsageError
from backport.pipeline.workspace import Workspace

RELEASES = """2.x r2.3 v7 v2.1.0-6.0.0 v1.11.0-5.0.rc2.t100 v1.8.1-3.0.0-dev v0.9.1-dev 1.1-maint
7-1-stable dev-1.x rel-1.17.0 branch_9x branch/3.2.x stable27 stable stable/yoga REL_16_STABLE
releases/v0.20.2rc release-0_5_11 support/1.x"""
OTHERS = """main support_heatmap release-notes-script stable-diffusion 2.1-fix-the-docs 1388 1bit
torch-2.1 bump-torch-2.x gh-pages-0.11 backport/2.x/pr-7 me/release-2.1 20240719_rename"""


def test_which_names_are_releases():
    assert [name for name in RELEASES.split() if not looks_like_release(name)] == []
    assert list(filter(looks_like_release, OTHERS.split())) == []


def test_the_newest_comes_first():
    names = ["2.x", "v2.10-7.0.0", "v2.10-7.0.rc2", "r2.10", "2.9", "2.9rc1", "1.x", "stable/yoga"]
    assert newest_first(sorted(names)) == names


def test_a_pattern_matches_no_source_no_other_folder_and_no_backport():
    config = Config(branches=["v*"], source="vnext", pr=PullRequestConfig(branch="{target}-{id}"))
    names = ["v2.9", "v2.10", "vnext", "v2/topic", "v2.9-pr-7", "v2.9-0123abcde"]
    assert expand(["lts", "v*", "v2.9"], names, config) == ["lts", "v2.10", "v2.9"]
    assert [name for name in names if is_release(name, config)] == ["v2.9", "v2.10"]


def test_targets_are_the_remotes_branches_that_match(project):
    for name in ("rel/9", "rel/10"):
        project.fork(branch=name)
    project.git("branch", "rel/only-here")
    project.write({".backport.toml": 'branches = ["rel/*", "lts/*"]\n'})
    with Workspace.open(project.root) as workspace:
        assert workspace.target_names() == ["rel/10", "rel/9"]
        assert workspace.target_names(["*.x"]) == ["2.x"]
        with pytest.raises(UsageError, match=r"No branch matches lts/\*") as error:
            workspace.target_names(["lts/*"])
    assert "rel/10, rel/9, 2.x" in error.value.next_step

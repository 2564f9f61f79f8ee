"""`publish` on a damaged folder: a clear error, or the verdict that the whole folder gives."""

import json
from contextlib import suppress

from hypothesis import HealthCheck, given, settings

from backport.errors import BackportError, UsageError
from backport.git import Repo
from backport.report import folder
from tests.forge.fixtures import picked, publish
from tests.report.damage import damaged_bytes, edited, places

# Of the values that `publish` passes to git or uses to name something.
USED = ("branch", "head", "tree", "base", "head_branch", "source_branch", "source", "mainline")
ODD = [None, "", "\0", "-x", "../x", "2.x~9", "a" * 300, "1" * 40, -1, 9]


def test_an_odd_name_is_refused_or_changes_nothing(project, fix, tmp_path):
    path = picked(project, tmp_path / "picked", fix)
    document = json.loads((path / folder.REPORT).read_bytes())
    head = document["targets"][0]["head"]
    # A branch at another commit makes `publish` look at the source commits too.
    project.git("push", "-q", "origin", f"master:refs/heads/backport/2.x/{fix[:9]}")
    for place in (place for place in places(document) if place[-1] in USED):
        for value in ODD:
            (path / folder.REPORT).write_bytes(edited(document, place, value))
            with suppress(BackportError):
                [target] = publish(project, path).targets
                assert not target.mergeable, (place, value)
                assert not target.pull_request or (target.branch, target.head) == ("2.x", head)


def test_a_damaged_bundle_brings_the_same_commits_or_none(project, fix, tmp_path):
    path = picked(project, tmp_path / "picked", fix)
    clones = (tmp_path / f"clone{number}" for number in range(1000))

    @settings(max_examples=30, suppress_health_check=[HealthCheck.too_slow])
    @given(damaged_bytes((path / folder.BUNDLE).read_bytes()))
    def check(content):
        (path / folder.BUNDLE).write_bytes(content)
        project.git("clone", "-q", "--template=", project.remote, clone := next(clones))
        with Repo.open(clone) as repo, suppress(UsageError):
            [target] = folder.read(repo, path).targets
            assert repo.tree(target.head).read("notes.txt") == b"at least\n"

    check()

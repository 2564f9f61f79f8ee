"""Gitea closes the issues that a merged pull request names, whichever branch it goes into."""

import pytest

from backport import model
from backport.config.pr import PullRequestConfig
from backport.forge import body, naming
from backport.report.view import to_results
from tests.forge.gitea_server import gitea_server
from tests.report.samples import SOURCE, target

pytestmark = pytest.mark.slow


def test_our_title_and_body_link_an_issue_without_closing_it():
    commit = model.PickedCommit(SOURCE, "picked", "Fixes #1", description="This closes: #2")
    results = to_results(target(commits=[commit]))
    title = naming.title(results, PullRequestConfig())
    with gitea_server() as server:
        server.call("POST", "/user/repos", {"name": "r", "auto_init": True})

        def call(method, path, content=None):
            return server.call(method, f"/repos/maintainer/r{path}", content)

        for _ in range(3):
            call("POST", "/issues", {"title": "A bug"})
        call("POST", "/branches", {"new_branch_name": "2.x"})
        call("POST", "/contents/a", {"content": "YQ==", "branch": "2.x", "new_branch": "topic"})
        # What a person writes still counts, which shows that this test can see a closing word.
        text = f"Fixes #3\n\n{body.compose(results)}"
        call("POST", "/pulls", {"head": "topic", "base": "2.x", "title": title, "body": text})
        actions = [
            {e["ref_action"] for e in call("GET", f"/issues/{n}/timeline")} for n in (1, 2, 3)
        ]
    assert actions == [{"none"}, {"none"}, {"closes"}]

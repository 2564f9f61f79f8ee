"""Pull requests on the fake GitHub, and the events that it would send about them."""

from tests.forge.github_state import REPOSITORY, user


def merged(github, sha, *labels):
    fields = {"merge_commit": sha, "commits": ["Fix"], "state": "closed", "labels": list(labels)}
    return github.add_pull("Fix the threshold", "master", "topic", **fields)


def about(github, pull, action, sender="maintainer", **more):
    head = {"sha": github.tip(pull.head, pull.repository)}
    subject = {"number": pull.number, "merged": bool(pull.merge_commit), "head": head}
    subject |= {"state": pull.state, "base": {"ref": pull.base}}
    return {"action": action, "pull_request": subject, "sender": user(sender), **more}


def comment(pull, body, by="maintainer"):
    issue = {"number": pull.number, "pull_request": {"url": "somewhere"}}
    return {"action": "created", "issue": issue, "comment": {"body": body, "user": user(by)}}


def pushed(*commits, branch="master"):
    listed = [{"id": sha} for sha in commits]
    return {"ref": f"refs/heads/{branch}", "after": commits[-1], "commits": listed}


def noticed(event, branch, sha, repository=REPOSITORY, by="maintainer"):
    """The `workflow_run` event that follows a notice about a `push` or a `pull_request`."""
    run = {"event": event, "head_branch": branch, "head_sha": sha, "conclusion": "success"}
    run |= {"head_repository": {"full_name": repository}, "actor": user(by)}
    return {"action": "completed", "workflow_run": run}


def by_hand(project, sha, files):
    project.git("branch", "-f", "hand", "2.x")
    return project.commit(f"Port\n\n(cherry picked from commit {sha})", files, on="hand")


def share_config(project, text):
    """Commit a config, so that the jobs' checkouts have it."""
    project.write({".backport.toml": text})
    project.git("add", "-f", ".backport.toml")
    project.commit("Configure")

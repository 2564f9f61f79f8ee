"""Pull requests on the fake GitHub, and the events that it would send about them."""

from tests.forge.github_state import user


def merged(github, sha, *labels):
    fields = {"merge_commit": sha, "commits": ["Fix"], "state": "closed", "labels": list(labels)}
    return github.add_pull("Fix the threshold", "master", "topic", **fields)


def about(github, pull, action, sender="maintainer", **more):
    head = {"sha": github.tip(pull.head, pull.repository)}
    subject = {"number": pull.number, "merged": bool(pull.merge_commit), "head": head}
    return {"action": action, "pull_request": subject, "sender": user(sender), **more}


def comment(pull, body, by="maintainer"):
    issue = {"number": pull.number, "pull_request": {"url": "somewhere"}}
    return {"action": "created", "issue": issue, "comment": {"body": body, "user": user(by)}}

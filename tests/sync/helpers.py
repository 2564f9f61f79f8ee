from tests.pick.maintainer import Maintainer


def sync(me, *args):
    run = me.run("sync", "--json", *args)
    assert run.code == 0, run.err + run.out
    return run.json


def outcomes(report):
    return {row["sha"]: row["outcome"] for row in report["commits"]}


def row(report, sha):
    return next(row for row in report["commits"] if row["sha"] == sha)


def groups(report):
    return [[commit["source"] for commit in target["commits"]] for target in report["targets"]]


def decline(me, *args):
    """Decline, and keep the file out of the commits that a test makes next."""
    (me.root / ".git/info").mkdir(exist_ok=True)
    (me.root / ".git/info/exclude").write_text("/.backport*.toml\n")
    return me.run("decline", *args)


def as_maintainer(project):
    return Maintainer(project.root, project.remote)

"""A revision means what it does to git."""

from backport.pipeline.workspace import Workspace
from backport.plan.selection import in_range


def test_each_form_chooses_the_commits_that_git_lists(me):
    me.fork(branch="topic")
    me.change(3, "three", on="topic")
    me.change(4, "four", on="topic")
    me.change(20, "twenty")
    me.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    forms = ["master^-", "master^-2", "topic^!", "master^!", "master^@", "master^...topic"]
    forms += ["topic ^2.x", "2.x..master ^topic^", ":/three", "master^{/four}^-"]
    with Workspace.open(me.root) as workspace:
        for form in forms:
            found = set()
            for each in workspace.revisions(form.split()):
                found |= {c.sha for c in in_range(workspace.repo, each)} if ".." in each else {each}
            assert found == {*me.git("rev-list", "--no-walk", *form.split()).split()}, form


def test_the_commands_take_the_short_forms(me):
    sha = me.change(3, "three")
    head = me.pick("origin/master^!").target["head"]
    audited = me.run("audit", f"{head}^-", f"{sha}^!", "--json").target
    assert (audited["status"], audited["branch"]) == ("ready", f"{head}^")
    declined = me.run("decline", "master^-", "-m", "No", "--json").json["added"]
    assert [entry["commit"] for entry in declined] == [sha]

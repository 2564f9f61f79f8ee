import pytest

from backport.compare.run import compare
from backport.compare.values import Picked
from backport.config import Config


def replaced(files, old, new):
    changed = {path: text.replace(old, new) for path, text in files.items() if old in text}
    assert changed, old
    return changed


@pytest.fixture
def compared(project):
    """Fork with `files`, let `edit` change one branch, and pick a change of PICK to PICKED."""

    def run(files, edit, on="master", config=None):
        project.fork(files)
        edited = edit if isinstance(edit, dict) else replaced(files, *edit)
        run.cause = project.commit("Edit one branch", edited, on=on)
        sides = {"master": files, "2.x": files}
        sides[on] = {path: text for path, text in (files | edited).items() if text is not None}
        base = project.git("rev-parse", "2.x")
        source, head = (
            project.commit("Pick", replaced(sides[branch], "PICK", "PICKED"), on=branch)
            for branch in sides
        )
        with project.open() as repo:
            pick = Picked(source, repo.tree(repo.commit(source).parents[0]).id)
            return compare(repo, [pick], base, repo.tree(head).id, config or Config())

    return run

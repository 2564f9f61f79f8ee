"""A report with something in every field."""

from backport import model
from backport.report.verdict import decide

SOURCE, HEAD, TREE = "a" * 40, "b" * 40, "c" * 40
STAGES = ["plan", "apply", "check", "build", "parity"]


def target(**fields):
    usual = {
        "head": HEAD,
        "tree": TREE,
        "base": "d" * 40,
        "stages": list(STAGES),
        "commits": [model.PickedCommit(SOURCE, "picked", "Fix nms")],
    }
    made = model.Target(**{"branch": "2.x", **usual, **fields})
    decide(made)
    return made


def saying(text):
    """A target that has `text` wherever a user's words can go."""
    related = [model.RelatedCommit("e" * 40, text, text)]
    made = target(
        branch=text,
        source_branch=text,
        commits=[model.PickedCommit(SOURCE, "adapted", text, note=text)],
        hunks=[model.Hunk(SOURCE, text, "adapted", text, text, 3, True, text, f"+{text}")],
        extra_changes=[model.ExtraChange(text, 1, text)],
        findings=[model.Finding(text, "warning", text, 1, text)],
        prerequisites=related,
        fixes=related,
        builds=[model.Build("source", SOURCE, "failed", text)],
        ops=[model.OpResult(text, text, "compiled", text, required=True, command=text)],
        tests=[model.TestResult(text, "flaky", text)],
        coverage=[model.FileCoverage(text, [1], [2])],
        evidence=[model.Evidence(TREE, [text], {text: text})],
        concerns=[text],
        notes=[text],
    )
    made.conflict = model.Conflict(
        SOURCE, [model.ConflictedFile(text, text, [text], [text])], [text]
    )
    return made

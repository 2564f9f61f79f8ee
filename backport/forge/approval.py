"""A person's acceptance of the reasons for review, for one commit."""

from collections.abc import Iterator

from msgspec import Struct

from backport import model
from backport.errors import UsageError
from backport.locks import digest
from backport.phrases import short
from backport.report.escape import code, text
from backport.results import Results
from backport.verdict import Item, decide

LONGEST_REASON = 1000
_KEY_LENGTH = 8


class Approval(Struct, frozen=True):
    """It is kept in the pull request alone. No report folder can bring one."""

    by: str
    why: str
    branch: str
    head: str
    accepted: list[str]
    """A short hash of each thing that needed review."""

    def accepts(self, results: Results) -> bool:
        """Whether nothing failed, and all that needs review was there when it was given."""
        return decide(results).publishable and set(_to_review(results)) <= set(self.accepted)

    def holds_for(self, results: Results) -> bool:
        return (self.branch, self.head) == (results.branch, results.head) and self.accepts(results)

    def as_markdown(self) -> str:
        why = f": {text(self.why)}" if self.why else "."
        return f"**Approved by {code(self.by)}** for {code(short(self.head))}{why}"

    def as_withdrawn(self, results: Results) -> str:
        cause = "a new push" if self.head != results.head else "a new reason"
        return f"The approval by {code(self.by)} no longer holds, because of {cause}."


def standing(approval: Approval | None, results: Results) -> Approval | None:
    """Return the approval if it still holds."""
    return approval if approval and approval.holds_for(results) else None


def approval_of(results: Results, by: str, why: str) -> Approval:
    """Accept what these results ask to review. Raise if they cannot be approved."""
    verdict = decide(results)
    if not verdict.publishable:
        reasons = " ".join(reason.text for reason in verdict.reasons)
        raise UsageError(
            f"A backport with the status `{verdict.status}` cannot be approved. {reasons}",
            "Fix it, and push again.",
        )
    if verdict.mergeable:
        raise UsageError("This backport is ready to merge, and needs no approval.")
    if len(why) > LONGEST_REASON:
        raise UsageError(f"The reason has over {LONGEST_REASON} characters.", "Make it shorter.")
    return Approval(by, why, results.branch, str(results.head), sorted(set(_to_review(results))))


def _to_review(results: Results) -> Iterator[str]:
    """Name each thing on its own, since a reason's text lists only the first few."""
    verdict = decide(results)
    things: list[object] = [] if results.runs else ["not tested"]
    for reason in verdict.reasons:
        names = [_name(item) for item in reason.items] or [reason.text]
        things += [(reason.code, reason.subject, name) for name in names]
    return (digest(thing)[:_KEY_LENGTH] for thing in things)


def _name(item: Item) -> object:
    """Leave out diffs and messages, which the pull request keeps only in part."""
    match item:
        case model.Difference():
            return item.key, item.commits  # In a merge queue, the base may have changed it since.
        case model.Finding():
            return item.kind, item.path, item.line, item.subject
        case model.Hunk():
            return item.source, item.path, item.line, item.fate
        case model.ExtraChange():
            return item.path, item.line
        case model.OpResult():
            return item.op, item.place
        case model.TestResult():
            return item.id
        case model.RelatedCommit():
            return item.sha
        case model.Build() | model.ConflictedFile():  # These fail, and are never approved.
            return None

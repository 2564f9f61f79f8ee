"""The ledger of one pick: git's hunks and the rules' decisions."""

from collections.abc import Sequence

from backport.apply.attempt import Attempt
from backport.apply.ledger import Ledger, LedgerRow, SourceCommit, rows_of
from backport.apply.rules.interface import Decision, overlap
from backport.git import Tree
from backport.model import Hunk


def hunk_fates(attempt: Attempt) -> list[Hunk]:
    """Give each hunk its fate in the tree that git and the rules made."""
    rows = _rows_by_path(attempt)
    for change in attempt.changes:
        own = rows[change.path]
        decided = _by_row(own, attempt.decisions.get(change.path, []))
        for row, decisions in zip(own, decided, strict=True):
            _mark(attempt, row, decisions)
    return [row.to_hunk() for change in attempt.changes for row in rows[change.path]]


def _rows_by_path(attempt: Attempt) -> dict[str, list[LedgerRow]]:
    """The rows of each file. One that was taken whole or dropped whole is not read."""
    sha = attempt.pick.commit.sha
    before, after = attempt.target, Tree(attempt.repo, attempt.tree)
    rows: dict[str, list[LedgerRow]] = {}
    others = []
    for change in attempt.changes:
        whole = any(d.new is None for d in attempt.decisions.get(change.path, []))
        entries = before.entry(change.old_path), after.entry(change.path)
        if whole or entries == (change.old, change.new):
            rows[change.path] = rows_of(sha, change)
        else:
            others.append(change)
    # Rules keep promise 2 themselves. Only what rerere or a driver wrote needs the check.
    lineage = attempt.lineage if attempt.replayed else None
    source = SourceCommit(sha, attempt.parent, others, lineage)
    for row in Ledger([source], before, after).rows(search=False):
        rows.setdefault(row.change.path, []).append(row)
    return rows


def _by_row(rows: Sequence[LedgerRow], decisions: Sequence[Decision]) -> list[list[Decision]]:
    """List the decisions that apply to each row."""
    found: list[list[Decision]] = [[] for _ in rows]
    with_hunks = [index for index, row in enumerate(rows) if row.hunk] or list(range(len(rows)))
    for decision in decisions:
        old, new = decision.old, decision.new
        if old is None or new is None:
            chosen = list(range(len(rows)))
        else:
            chosen = [i for i in with_hunks if _covers(old, new, rows[i])]
            # git's diff and its merge may slide the same change to different lines.
            chosen = chosen or [min(with_hunks, key=lambda i: abs(rows[i].new.start - new.start))]
        for index in chosen:
            found[index].append(decision)
    return found


def _covers(old: range, new: range, row: LedgerRow) -> bool:
    pairs = (old, row.old), (new, row.new)
    return any(one and other and overlap(one, other) for one, other in pairs)


def _mark(attempt: Attempt, row: LedgerRow, decisions: list[Decision]) -> None:
    if conflict := next((d for d in decisions if d.fate == "conflict"), None):
        row.mark("conflict", conflict.reason)
        row.result = ""
    elif decisions:
        main = max(decisions, key=lambda d: (d.review, d.rule != "adjacent-lines", bool(d.rule)))
        fates = {decision.fate for decision in decisions}
        whole = len(fates) == 1 and _cover_all_lines(row, decisions)
        reason = " ".join(dict.fromkeys(decision.reason for decision in decisions))
        review = main.review
        if main.rule and row.change.old_path in attempt.lineage.unread:
            reason += " Not all of the file's history on the target could be read."
            review = True
        row.mark(fates.pop() if whole else "adapted", reason, review=review)
        row.rule = main.rule
    elif replayed := attempt.replayed.get(row.change.path):
        if row.fate in ("lost", "dropped"):
            row.mark("dropped", f"{replayed.reason} The result lacks this hunk.", review=True)
        elif row.review:
            row.mark("adapted", f"{replayed.reason} {row.reason}", review=True)
        elif row.fate != "present":
            row.mark("adapted", replayed.reason)
        row.rule = replayed.rule
    elif row.fate != "present":
        # git merged it by lines, so it is there, even if similar lines make it hard to find.
        if attempt.tree == attempt.target.id:
            row.mark("present", "The target already has it.")
        else:
            row.mark("landed")


def _cover_all_lines(row: LedgerRow, decisions: list[Decision]) -> bool:
    """Whether the decisions cover all of the row's lines that are not blank."""
    if row.hunk is None or any(decision.new is None for decision in decisions):
        return True
    sides = (
        (row.old, row.hunk.removed, [d.old or () for d in decisions]),
        (row.new, row.hunk.added, [d.new or () for d in decisions]),
    )
    return all(
        any(number in span for span in spans)
        for numbers, lines, spans in sides
        for number, line in zip(numbers, lines, strict=True)
        if line.strip()
    )

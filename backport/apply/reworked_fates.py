"""The ledger of a pick that a person or a program finished."""

from msgspec.structs import replace

from backport.apply.attempt import Attempt
from backport.apply.fates import hunk_fates
from backport.apply.ledger import Ledger, LedgerRow, SourceCommit, rows_of
from backport.apply.rework import Maker, Rework, Reworks, note_on
from backport.git.diff import changed_files
from backport.model import ExtraChange, Fate, Hunk


def reworked_fates(attempt: Attempt, reworks: Reworks) -> tuple[list[Hunk], list[ExtraChange]]:
    """Give each hunk its fate in the last tree, and list the other edits. Each names its maker."""
    source = SourceCommit(attempt.pick.commit.sha, attempt.parent, attempt.changes, attempt.lineage)
    hunks, tree = hunk_fates(attempt), attempt.tree
    conflicted = {stages.path for stages in attempt.open}
    extras: list[ExtraChange] = []
    for rework in reworks:
        if rework.by == "skip":
            hunks, extras, tree, conflicted = _skipped(attempt), [], rework.tree, set()
            continue
        edited = {file.path for file in changed_files(attempt.repo, tree, rework.tree)}
        edited = (edited | conflicted).difference(rework.open)
        ledger = Ledger([source], attempt.target, attempt.repo.tree(rework.tree))
        hunks = _fates(attempt, rework, edited, ledger.rows(), hunks)
        makers = {(extra.path, extra.diff): extra.rule for extra in extras}
        extras = [
            replace(extra, rule=makers.get((extra.path, extra.diff), rework.by))
            for extra in ledger.extra_changes()
            if extra.path in edited or (extra.path, extra.diff) in makers
        ]
        tree, conflicted = rework.tree, set(rework.open)
    return hunks, extras


def _skipped(attempt: Attempt) -> list[Hunk]:
    rows = [row for change in attempt.changes for row in rows_of(attempt.pick.commit.sha, change)]
    for row in rows:
        row.mark("dropped", "Its commit conflicted, and was left out with --skip.", review=True)
        row.rule = "skip"
    return [row.to_hunk() for row in rows]


def _fates(
    attempt: Attempt, rework: Rework, edited: set[str], rows: list[LedgerRow], before: list[Hunk]
) -> list[Hunk]:
    own_paths = {change.path for change in attempt.changes}
    open_changes = [attempt.change_for(each) for each in attempt.open if each.path in rework.open]
    hunks = []
    for row, earlier in zip(rows, before, strict=True):
        # The target may know the file by another name, and then any other path could be it.
        renamed = row.change.old and row.change.old_path not in attempt.target
        touched = row.change.path in edited or (renamed and edited - own_paths)
        is_settled = earlier.fate != "conflict"
        if row.change in open_changes or (
            is_settled and (not touched or _is_as_before(row, earlier))
        ):
            hunks.append(earlier)
        elif is_settled and earlier.rule and rework.by == "formatter":
            reason = f"{earlier.reason} Then {_words(rework)[0]} formatted it."
            hunks.append(replace(earlier, reason=reason, result=row.result))
        else:
            names = [each.path for each in attempt.open if attempt.change_for(each) == row.change]
            notes = (note_on(rework.notes, path) for path in (row.change.path, *names))
            _mark(row, earlier.fate, rework, next(filter(None, notes), ""))
            hunks.append(row.to_hunk())
    return hunks


def _is_as_before(row: LedgerRow, earlier: Hunk) -> bool:
    """Whether the rework left a hunk as it was."""
    if row.fate == "adapted" and row.review:
        return earlier.fate == "adapted" and row.result == earlier.result
    if row.fate == "lost":
        return earlier.fate in ("dropped", "present", "lost")
    return row.fate == earlier.fate or (row.fate, earlier.fate) == ("landed", "adapted")


def _mark(row: LedgerRow, earlier: Fate, rework: Rework, note: str) -> None:
    row.rule = rework.by
    who, verb = _words(rework)
    if row.fate == "lost" and rework.on_trial and not note:
        return
    if row.fate in ("lost", "dropped"):
        how = "It conflicted, and" if earlier == "conflict" else "It had been applied, but"
        why = f' The resolver says: "{note}"' if note else ""
        row.mark("dropped", f"{how} was left out by {who}. {row.reason}{why}", review=True)
    elif row.fate == "landed":
        row.mark("adapted", f"{verb} by {who}, as the source has it.")
    else:
        row.mark(row.fate, f"{verb} by {who}. {row.reason}", review=row.review)
    row.review |= rework.by == "resolver"


def _words(rework: Rework) -> tuple[str, str]:
    """Return what follows "by" in a reason, and the verb before it."""
    words: dict[Maker, tuple[str, str]] = {
        "resolver": (f"the resolver `{rework.name}`", "Resolved"),
        "generator": (f"`{rework.name}`", "Generated again"),
        "formatter": (f"`{rework.name}`", "Formatted"),
    }
    return words.get(rework.by, ("hand", "Resolved"))

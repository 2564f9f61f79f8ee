"""The ledger and the checks for a backport that already exists."""

from collections.abc import Sequence
from contextlib import suppress

from backport.apply import Pick
from backport.apply.ledger import Ledger, SourceCommit
from backport.apply.lineage import Lineage
from backport.apply.series import outcome_of
from backport.check import check
from backport.errors import UsageError
from backport.git import Repo
from backport.git.diff import diff
from backport.git.history import log
from backport.limits import refuse_long_series
from backport.model import PickedCommit, Target
from backport.pipeline.workspace import Workspace
from backport.plan.order import HistoryOrder
from backport.plan.originals import Originals, find_originals
from backport.plan.selection import pick_of
from backport.report.verdict import decide


def audit(
    workspace: Workspace, range: str, sources: Sequence[str] = (), source: str | None = None
) -> Target:
    """Audit the commits of `range`. Without `sources`, their messages say what they carry."""
    repo = workspace.repo
    start, head = workspace.range(range)
    # The release branch may have moved on since the backport left it.
    base = repo.merge_base(start, head)
    if base is None or base == head:
        raise UsageError(
            f"The range {range} holds no backport: "
            + ("its ends share no history." if base is None else "it is empty."),
            "Write the release branch first, as in 2.x..my-backport.",
        )
    if sources:
        originals = Originals(_named(workspace, sources, base))
    else:
        originals = find_originals(
            repo, base, head, lambda: workspace.source(source).tip, lambda id: _find(workspace, id)
        )
    target = audit_commits(repo, base, head, originals.picks)
    target.branch = range.partition("..")[0] or "HEAD"
    target.notes += originals.notes
    carriers = {sha: carrier for carrier, shas in originals.carried.items() for sha in shas}
    for commit in target.commits:
        commit.commit = carriers.get(commit.source)
    target.concerns += [
        f"A trailer names {text}, which this clone lacks, so its hunks were not looked for."
        for text in originals.unknown
    ]
    decide(target)
    return target


def _find(workspace: Workspace, text: str) -> str | None:
    with suppress(UsageError):
        return workspace.commit(text)
    return None


def _named(workspace: Workspace, sources: Sequence[str], base: str) -> list[Pick]:
    repo = workspace.repo
    shas = []
    for text in sources:
        if ".." in text:
            start, end = workspace.range(text)
            shas += [commit.sha for commit in log(repo, end, f"^{start}") if not commit.is_merge]
        else:
            shas.append(workspace.commit(text))
    refuse_long_series(len(shas))
    unique = list(dict.fromkeys(shas))
    return [pick_of(repo, sha) for sha in HistoryOrder(repo, unique, base).sort(unique)]


def audit_commits(repo: Repo, base: str, head: str, picks: Sequence[Pick]) -> Target:
    """`picks` are the source commits, in the order in which they apply."""
    before, after = repo.tree(base), repo.tree(head)
    sources = []
    for pick in picks:
        parent = repo.tree(pick.parent_tree(repo))
        changes = diff(repo, parent.id, pick.commit.tree, renames=True)
        sources.append(
            SourceCommit(pick.commit.sha, parent, changes, Lineage(repo, base, pick, ()))
        )
    ledger = Ledger(sources, before, after)
    target = Target(base[:9], base=base, head=head, tree=after.id, stages=["apply", "check"])
    target.hunks = [row.to_hunk() for row in ledger.rows()]
    target.extra_changes = ledger.extra_changes()
    target.findings = check(before, after, [repo.tree(pick.commit.tree) for pick in picks[-1:]])
    for commit in (pick.commit for pick in picks):
        hunks = [hunk for hunk in target.hunks if hunk.source == commit.sha]
        changed = any(hunk.fate in ("landed", "adapted") for hunk in hunks)
        target.commits.append(PickedCommit(commit.sha, outcome_of(hunks, changed), commit.subject))
    if not picks:
        target.concerns.append(
            "No source commit was found, so nothing shows that no hunk was lost. "
            "Name the sources after the range."
        )
    elif paths := list(dict.fromkeys(extra.path for extra in target.extra_changes)):
        more = f" and {len(paths) - 1} more" * (len(paths) > 1)
        target.concerns.append(f"No source commit made some of the changes to {paths[0]}{more}.")
    decide(target)
    return target

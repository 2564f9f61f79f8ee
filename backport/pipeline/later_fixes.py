"""The later fixes and reverts that a backport lacks, if `pick` did not plan it."""

from collections.abc import Sequence

from msgspec.structs import replace

from backport.apply import Pick
from backport.errors import GitError, UsageError
from backport.model import RelatedCommit
from backport.phrases import short
from backport.pipeline.workspace import Workspace
from backport.plan.order import HistoryOrder
from backport.results import Candidate, Gap


def with_later_fixes(
    workspace: Workspace, backport: Candidate, picks: Sequence[Pick], source: str | None
) -> Candidate:
    """Search the source branch. An audit needs none, so one that is not found is only a note."""
    if not picks:
        return backport
    newest = picks[-1].commit.sha
    try:
        branch = workspace.source(source, containing=newest)
        if not (branch.is_branch or source or workspace.config.source):
            cause = f"{short(newest)} is not on the default branch, master or main."
            raise UsageError(cause, "Name the source with --from.")
        fixes, unfinished = _search(workspace, backport, picks, branch.tip)
    except (GitError, UsageError) as error:
        note = f"This run did not search for later fixes: {error.cause} {error.next_step}".strip()
        return replace(backport, notes=[*backport.notes, note])
    gaps = [Gap("fix-search-incomplete", text) for text in unfinished]
    return replace(backport, fixes=fixes, gaps=[*backport.gaps, *gaps])


def _search(
    workspace: Workspace, backport: Candidate, picks: Sequence[Pick], source: str
) -> tuple[list[RelatedCommit], list[str]]:
    from backport.plan.fixes import later_fixes
    from backport.plan.presence import Ports

    assert backport.base and backport.head
    repo = workspace.repo
    fixes, unfinished = later_fixes(repo, picks, source)
    ports = Ports(repo, source, backport.head)
    # Even if the target has the revert, the backport brings the reverted lines back.
    lacking: dict[str, RelatedCommit] = {f.sha: f for f in fixes if f.reverts or ports.lacks(f.sha)}
    order = HistoryOrder(repo, [source], backport.base)
    return [lacking[sha] for sha in order.sort(list(lacking))], unfinished

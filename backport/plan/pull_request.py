"""Finds the commits that a pull request landed, by a merge or through a bot."""

import re
from collections.abc import Sequence
from itertools import pairwise

from backport.errors import UsageError
from backport.git import Commit, Repo
from backport.git.history import Logged, log
from backport.git.merge import merge_trees
from backport.git.objects import subject_of
from backport.model import MergedPullRequest
from backport.phrases import short
from backport.plan import messages

_BRANCH_MERGE = re.compile(r"Merge (\S+ )?branch")
_NAME_THEM = "Name its commits instead, as in `backport pick A..B`."


def commits_of_pr(
    repo: Repo, number: int, merged: MergedPullRequest | None, source: str
) -> tuple[Sequence[str], str]:
    """The commits, oldest first, and a sentence on how they were found."""
    if merged is None:
        return _from_history(repo, number, source)
    if not repo.find(merged.merge_commit):
        raise UsageError(
            f"PR #{number} is not on the source branch. It landed as "
            f"{short(merged.merge_commit)}, which is not in this clone.",
            f"Add --from {merged.base_branch}, the branch that it was merged into.",
        )
    tip = repo.commit(merged.merge_commit)
    if len(tip.parents) > 1:
        shas, note = _of_merge(repo, number, tip)
    else:
        shas = _of_squash_or_rebase(repo, merged, tip)
        how = f"was rebased as {len(shas)} commits" if len(shas) > 1 else "landed as one commit"
        note = f"PR #{number} {how}."
    return shas, note


def merged_elsewhere(repo: Repo, merged: MergedPullRequest | None, source: str) -> str | None:
    """Say so, if the pull request was merged, and the source branch does not have it."""
    tip = repo.find(merged.merge_commit) if merged else None
    if not (merged and tip) or repo.is_ancestor(tip, source):
        return None
    return (
        f"PR #{merged.number} is not on the source branch: it was merged into {merged.base_branch}."
        f" Add --from {merged.base_branch} to search that branch for later fixes."
    )


def commits_naming(repo: Repo, number: int, source: str) -> list[Logged]:
    """The source's commits that say they came from this pull request, oldest first.

    If it was reverted and then landed again, only the last landing counts.
    """
    mentions = log(repo, "--extended-regexp", f"--grep=[#!/]{number}([^0-9]|$)", source)
    found: list[Logged] = []
    reverted: set[str] = set()
    for commit in mentions:
        if undone := {each.sha for each in found if messages.reverts(commit, each)}:
            reverted |= undone
        elif messages.own_number(commit.message) == number:
            found = [*(each for each in found if each.sha not in reverted), commit]
    return found


def _of_merge(repo: Repo, number: int, merge: Commit) -> tuple[Sequence[str], str]:
    """The branch's own commits if they add up to the merge, else the merge as one change."""
    first, second = merge.parents[:2]
    commits = log(repo, second, f"^{first}")
    if commits and all(len(commit.parents) == 1 for commit in commits):
        sides = (commits[0].parents[0], first, second)
        replay = merge_trees(repo, *(repo.commit(side).tree for side in sides))
        if replay.clean and replay.tree == merge.tree:
            shas = [commit.sha for commit in commits]
            return (
                shas,
                f"PR #{number} was merged by {short(merge.sha)}; its own commits are picked.",
            )
    return [merge.sha], (
        f"PR #{number} contains merges, or its merge has changes of its own, "
        "so the merge is picked as one change."
    )


def _of_squash_or_rebase(repo: Repo, merged: MergedPullRequest, tip: Commit) -> list[str]:
    """The commits of a squash or a rebase. Only the messages show which of the two it was."""
    if merged.commit_count == 1:
        return [tip.sha]

    def subject(message: str) -> str:
        return subject_of(message).removesuffix(f" (#{merged.number})")

    # A rebase drops the merges that brought the branch up to date.
    own = [s for s in map(subject, merged.commit_messages) if not _BRANCH_MERGE.match(s)]
    is_whole_list = len(merged.commit_messages) >= merged.commit_count
    chain = [tip]
    while len(chain) < max(len(own), 2) and len(chain[-1].parents) == 1:
        chain.append(repo.commit(chain[-1].parents[0]))
    found = [subject(commit.text) for commit in reversed(chain)]
    if is_whole_list and own and found[-len(own) :] == own:
        return [commit.sha for commit in reversed(chain[: len(own)])]
    is_marked = messages.own_number(tip.subject) == merged.number and found[-1] not in own
    is_alone = is_whole_list and (len(found) < 2 or found[-2] not in own)
    if is_marked or (is_alone and (found[-1] in own or found[-1] == subject(merged.title))):
        return [tip.sha]
    if is_alone and not set(found) & set(own):
        return [tip.sha]  # A squash whose message was rewritten.
    raise UsageError(
        f"PR #{merged.number} has {merged.commit_count} commits and ended at {short(tip.sha)}, but "
        "the history there fits neither a squash nor a rebase of them all.",
        _NAME_THEM,
    )


def _from_history(repo: Repo, number: int, source: str) -> tuple[Sequence[str], str]:
    found = commits_naming(repo, number, source)
    if not found:
        raise UsageError(
            f"PR #{number} was not found on the source branch: no commit there names it.",
            "Check --from. A PR that was closed without landing has nothing to backport. "
            f"One that was rebased leaves no number. {_NAME_THEM}",
        )
    if len(found) == 1 and found[0].is_merge:
        return _of_merge(repo, number, repo.commit(found[0].sha))
    if any(later.parents != (earlier.sha,) for earlier, later in pairwise(found)):
        ids = ", ".join(short(commit.sha) for commit in found)
        raise UsageError(f"Several separate commits name PR #{number}: {ids}.", _NAME_THEM)
    shas = [commit.sha for commit in found]
    return shas, f"PR #{number} was found by its number in the source branch's messages."

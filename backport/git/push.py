"""Pushes one commit to one branch, and says why when that is refused."""

import os
import re

from backport.errors import GitError, UsageError
from backport.git.failures import CHECK_CONNECTION
from backport.git.repo import Repo

_REFUSALS = (
    (
        r"stale info|fetch first|non-fast-forward",
        "Someone else has changed that branch. Their commits were not overwritten.",
    ),
    (
        r"refusing to allow.*workflow",
        "The commits change a workflow file, which needs a token with the `workflows` permission.",
    ),
    (
        r"protected branch|GH006|GH013|rule violations",
        "A protection rule covers that branch. Get permission to bypass it, or set `pr.branch`.",
    ),
    (
        r"cannot lock ref|directory file conflict|refname conflict",
        "Another branch may be named like a part of this one. Remove it, or set `pr.branch`.",
    ),
    (
        r"permission|denied|40[13]\b|authentication|could not read username|declined|not allowed",
        "Pushing needs write permission (`contents: write` for a token). "
        "Without it, set `pr.push-remote` to a fork.",
    ),
)


def check_branch_name(repo: Repo, branch: str) -> None:
    if "\0" in branch or repo.attempt("check-ref-format", f"refs/heads/{branch}").code:
        raise UsageError(f"{branch!r} is not a valid branch name.", "Change `pr.branch`.")


def remote_tip(repo: Repo, remote: str, branch: str) -> str | None:
    ref = f"refs/heads/{branch}"
    done = repo.attempt("ls-remote", "--", remote, ref, credentials=True)
    if done.code:
        raise GitError(f"git could not reach {remote}: {done.err}", CHECK_CONNECTION)
    rows = (line.partition("\t") for line in os.fsdecode(done.out).split("\n"))
    return next((sha for sha, _, name in rows if name == ref), None)


def push(repo: Repo, remote: str, sha: str, branch: str, expected: str | None) -> None:
    """Set the branch only if it is still at `expected`, or still absent for None."""
    ref = f"refs/heads/{branch}"
    refspec = f"{sha}:{ref}"
    lease = f"--force-with-lease={ref}:{expected or ''}"
    command = ("push", "--porcelain", "--no-follow-tags", "--recurse-submodules=no", lease)
    done = repo.attempt(*command, "--", remote, refspec, env={"LC_ALL": "C"}, credentials=True)
    if not done.code:
        return
    rows = os.fsdecode(done.out).split("\n")
    refused = [row.rpartition("\t")[2] for row in rows if row.startswith("!")]
    reason = "\n".join([*refused, done.err])
    hints = (hint for pattern, hint in _REFUSALS if re.search(pattern, reason, re.IGNORECASE))
    raise GitError(
        f"{remote} refused the push of {branch}: {reason}",
        next(hints, "Check your network and your permission to write there."),
    )

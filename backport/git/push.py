"""Pushes one commit to one branch, and says why when that is refused."""

import os
import re

from backport.errors import GitError, UsageError
from backport.git.destination import settings_for_remote
from backport.git.repo import Repo
from backport.phrases import without_colours
from backport.secrets import redact

_MOST_HOOK_LINES = 60
_PORCELAIN = re.compile(r"(?m)^To .*\n(?:[ +*=!-]\t.*\n)+(?:Done$)?")
_BY_GIT = re.compile(r"(?m)^(remote:|error: failed to push some refs).*")
# git says only this, and nothing of the branch, when the hook fails or the connection breaks.
_STOPPED_BY_HOOK = re.compile(r"(?m)^error: failed to push some refs")
_CUT_OFF = re.compile(r"RPC failed|remote end hung up|unexpected disconnect")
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
        "Without it, name a fork with --push-remote or `pr.push-remote`.",
    ),
)


def check_branch_name(repo: Repo, branch: str) -> None:
    if "\0" in branch or repo.attempt("check-ref-format", f"refs/heads/{branch}").code:
        raise UsageError(f"{branch!r} is not a valid branch name.", "Change `pr.branch`.")


def push(
    repo: Repo, remote: str, sha: str, branch: str, expected: str | None, *, has_lfs_files: bool
) -> str:
    """Set the branch only if it is still at `expected`, or still absent for None.

    Return what the pre-push hook printed. `has_lfs_files` says that the remote has those of the
    new commits. The hook of Git LFS would also want those of the target's recent commits.
    """
    ref = f"refs/heads/{branch}"
    lease = f"--force-with-lease={ref}:{expected or ''}"
    settings = [(f"color.{part}", "false") for part in ("push", "remote", "transport")]
    if remote in repo.remotes:
        settings.append((f"remote.{remote}.mirror", "false"))
    if has_lfs_files:
        settings.append(("lfs.allowIncompletePush", "true"))
    command = ("push", "--porcelain", "--no-follow-tags", "--recurse-submodules=no", lease)
    env = {**settings_for_remote(repo, settings), "LC_ALL": "C"}
    done = repo.attempt(*command, "--", remote, f"{sha}:{ref}", env=env, credentials=True)
    out = redact(done.out.decode(errors="replace"))
    printed = _hook_output(out, done.err) if _has_hook(repo) else None
    if not done.code:
        return printed or ""
    refused = re.findall(r"(?m)^!\t.*\t(.*)", out)
    if (
        printed is not None
        and not refused
        and _STOPPED_BY_HOOK.search(done.err)
        and not _CUT_OFF.search(done.err)
    ):
        raise GitError(
            f"Your pre-push hook stopped the push of {branch}"
            + (f":\n{printed}\n" if printed else ", and printed nothing."),
            "The hook runs in your checkout, which does not show the backport. Fix what it reports "
            f"there or on the branch {branch}, then run this again.",
        )
    reason = "\n".join([*refused, done.err])
    hints = (hint for pattern, hint in _REFUSALS if re.search(pattern, reason, re.IGNORECASE))
    raise GitError(
        f"{remote} refused the push of {branch}: {reason}",
        next(hints, "Check your network and your permission to write there."),
    )


def _has_hook(repo: Repo) -> bool:
    hook = repo.text("rev-parse", "--path-format=absolute", "--git-path", "hooks/pre-push")
    return os.access(hook, os.X_OK) or any(on == "pre-push" for _, on in repo.configured_hooks)


def _hook_output(out: str, err: str) -> str:
    """Take git's own lines out of the output of a push, and keep the end of the rest."""
    text = without_colours(f"{_PORCELAIN.sub('', out)}\n{_BY_GIT.sub('', err)}")
    return "\n".join([line for line in text.splitlines() if line.strip()][-_MOST_HOOK_LINES:])

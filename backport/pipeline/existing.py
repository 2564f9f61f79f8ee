"""What an earlier run, or a person, left under the backport's branch name."""

import shlex
from collections.abc import Sequence
from functools import cache

from backport.apply import Pick, apply_series
from backport.config import Config
from backport.errors import BackportError
from backport.git.remote import Remote
from backport.model import Target
from backport.pipeline.messages import SIGN_OFF, message_for, picked_from
from backport.pipeline.workspace import Workspace


class ExistingBranch:
    """A tip is ours to replace only if picking again, where it forked, gives the same commits."""

    def __init__(
        self,
        workspace: Workspace,
        name: str,
        base: str,
        picks: Sequence[Pick],
        config: Config,
        ours: str | None = None,
    ) -> None:
        self._repo = repo = workspace.repo
        self._name, self._base, self._picks, self._ours = name, base, picks, ours
        self._is_ours = cache(self._reproduces)
        remote = config.pr.push_remote or workspace.remote
        self._remote = Remote(repo, remote).current_tip(name) if remote else None
        self._local = repo.find(f"refs/heads/{name}")
        self.by_hand = self._tip_by_hand()
        """The tip that holds a person's work, which then is the backport."""
        self.replaceable = self._remote if self._remote and self._is_ours(self._remote) else None

    def _tip_by_hand(self) -> str | None:
        tips = [tip for tip in (self._remote, self._local) if tip and not self._is_ours(tip)]
        for tip in tips:
            if all(self._repo.is_ancestor(other, tip) for other in tips):
                return tip
        if tips:
            raise BackportError(
                f"The branch {self._name} holds different work by hand here and on the remote.",
                f"Merge the two, or drop yours: git branch -D -- {shlex.quote(self._name)}",
            )
        return None

    def _commits(self, tip: str) -> list[str]:
        return self._repo.text(
            "rev-list", "--reverse", "--topo-order", tip, f"^{self._base}"
        ).split()

    def _reproduces(self, tip: str) -> bool:
        commits = [self._repo.commit(sha) for sha in self._commits(tip)]
        if tip == self._ours or not commits:
            return True
        picks = []
        for commit in commits:
            own = [pick for pick in self._picks if picked_from(pick.commit.sha) in commit.message]
            if not own or len(commit.parents) != 1:
                return False
            if _unsigned(commit.message) != _unsigned(message_for([pick.commit for pick in own])):
                return False
            picks += own
        fork = commits[0].parents[0]
        trials = (apply_series(self._repo, picks, fork, tier) for tier in ("safe", "all", "none"))
        return any(not trial.stop and trial.tree == commits[-1].tree for trial in trials)

    def commits_on(self, base: str) -> list[str]:
        """The commits of an earlier run on the same base, oldest first."""
        for tip in filter(None, (self._remote, self._local)):
            commits = self._commits(tip)
            if commits and self._repo.commit(commits[0]).parents == (base,):
                return commits
        return []

    def adopt(self, target: Target) -> None:
        """Report on the person's commits in place of ours."""
        from backport.pipeline.audit import audit_commits

        assert self.by_hand
        fork = self._repo.merge_base(self._base, self.by_hand) or self._base
        audited = audit_commits(self._repo, fork, self.by_hand, self._picks)
        for key in ("base", "head", "tree", "commits", "hunks", "extra_changes", "findings"):
            setattr(target, key, getattr(audited, key))
        target.conflict = None
        target.stages = ["plan", "apply", "check"]
        target.concerns += audited.concerns
        target.notes.append(
            f"{self._name} holds work by hand, so it is verified as it is. "
            "To pick afresh, delete that branch here and on the remote."
        )

    def move_local_branch(self, target: Target) -> None:
        if target.head is None or self._local == target.head:
            return
        # `git branch` refuses to move a branch that is checked out.
        done = self._repo.attempt("branch", "--force", "--no-track", "--", self._name, target.head)
        if done.code:
            target.notes.append(f"The local branch was not moved to {target.head[:9]}: {done.err}")


def _unsigned(message: bytes) -> list[bytes]:
    """Without what `--signoff` and git's recoding may change."""
    lines = message.decode("ascii", errors="ignore").encode().split(b"\n")
    return [line for line in lines if not line.startswith(SIGN_OFF)]

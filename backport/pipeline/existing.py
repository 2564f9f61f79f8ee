"""What an earlier run, or a person, left under the backport's branch name."""

import shlex
from collections.abc import Collection, Sequence
from functools import cache

from backport.apply import Pick, Series, apply_series
from backport.config import Config
from backport.errors import BackportError, GitError
from backport.git import Commit
from backport.git.commits import as_utf8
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
        ours: Collection[str] = (),
        asked_for: Collection[str] = (),
    ) -> None:
        """`ours` are tips that this very pick made at an earlier `--continue`.

        `asked_for` are source commits that every earlier run had too, unlike added fixes.
        """
        self._repo = repo = workspace.repo
        self._name, self._base, self._picks, self._ours = name, base, picks, ours
        self._resolve, self._asked_for = config.resolve, asked_for
        self._is_ours = cache(self._reproduces)
        self._commits = cache(self._list_commits)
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

    def _list_commits(self, tip: str) -> list[Commit]:
        shas = self._repo.text("rev-list", "--reverse", "--topo-order", tip, f"^{self._base}")
        return [self._repo.commit(sha) for sha in shas.split()]

    def _carried(self, tip: str) -> list[list[Pick]] | None:
        """The picks in each commit, if every commit has the message and author that we give."""
        groups = []
        for commit in self._commits(tip):
            own = [pick for pick in self._picks if picked_from(pick.commit.sha) in commit.message]
            if not own or len(commit.parents) != 1:
                return None
            sources = [pick.commit for pick in own]
            if _unsigned(as_utf8(commit, commit.message)) != _unsigned(message_for(sources)):
                return None
            if _email_and_date(commit) != _email_and_date(sources[0]):
                return None
            groups.append(own)
        return groups

    def _reproduces(self, tip: str) -> bool:
        commits = self._commits(tip)
        if tip in self._ours or not commits:
            return True
        groups = self._carried(tip)
        if not groups:
            return False
        # If one that was asked for is absent because it conflicts, a person chose to leave it out.
        wanted = {*self._asked_for, *(pick.commit.sha for group in groups for pick in group)}
        picks = [pick for pick in self._picks if pick.commit.sha in wanted]
        fork = commits[0].parents[0]
        tiers = dict.fromkeys((self._resolve, "safe", "all", "none"))
        trials = (apply_series(self._repo, picks, fork, tier) for tier in tiers)
        return any(not trial.stop and trial.tree == commits[-1].tree for trial in trials)

    def like(self, made: Sequence[str]) -> list[str] | None:
        """An earlier run's commits, if ours have nothing over them but a later date."""
        ours = [self._repo.commit(sha) for sha in made]
        for tip in filter(None, (self._remote, self._local)):
            theirs = self._commits(tip)
            same_place = len(theirs) == len(ours) and theirs[0].parents == ours[0].parents
            if same_place and all(map(_is_as_good, theirs, ours)):
                return [commit.sha for commit in theirs]
        return None

    def replay(self) -> tuple[str, Series, dict[str, str]] | None:
        """If the work by hand only resolved conflicts: its fork, its series and its commits.

        So a backport reads the same as when `--continue` made it, in any clone.
        """
        assert self.by_hand
        commits, groups = self._commits(self.by_hand), self._carried(self.by_hand)
        if not groups:
            return None
        fork = commits[0].parents[0]
        pairs = list(zip(groups, commits, strict=True))
        carried = {pick.commit.sha: commit.sha for group, commit in pairs for pick in group}
        trees = {group[-1].commit.sha: commit.tree for group, commit in pairs}
        resolved: dict[str, str] = {}
        while True:
            series = apply_series(self._repo, self._picks, fork, self._resolve, resolved)
            if not series.stop:
                return (fork, series, carried) if series.tree == commits[-1].tree else None
            sha = series.stop.pick.commit.sha
            if sha in trees:
                resolved[sha] = trees[sha]
            elif sha in carried:  # Squashed with later ones, so only its files can be told.
                final = self._repo.tree(carried[sha])
                files = {file.path: final.entry(file.path) for file in series.stop.unmerged}
                resolved[sha] = self._repo.edit_tree(series.stop.tree, files)
            else:
                resolved[sha] = series.tree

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

    def move_local_branch(self, head: str) -> None:
        if self._local == head:
            return
        # `git branch` refuses to move a branch that is checked out.
        move = ("branch", "--force", "--no-track", "--", self._name, head)
        done = self._repo.attempt("-c", "core.filesRefLockTimeout=1000", *move)
        stale = self._repo.git_dir / "refs" / "heads" / f"{self._name}.lock"
        if done.code and stale.is_file():  # No git holds a ref for a second: one was killed.
            stale.unlink()
            done = self._repo.attempt(*move)
        if done.code:
            raise GitError(
                f"The local branch {self._name} could not be set to {head[:9]}: {done.err}",
                "Switch away from it, or rename the branch that is in its way.",
            )


def _unsigned(message: bytes) -> list[bytes]:
    return [line for line in message.split(b"\n") if not line.startswith(SIGN_OFF)]


def _email_and_date(commit: Commit) -> list[bytes]:
    """Not the name, which git trims."""
    return as_utf8(commit, commit.author).rpartition(b"<")[2].split()


def _is_as_good(theirs: Commit, ours: Commit) -> bool:
    """Someone else's sign-off or signature is no reason to replace a commit."""
    return (
        (theirs.tree, theirs.author) == (ours.tree, ours.author)
        and _unsigned(theirs.message) == _unsigned(ours.message)
        and set(theirs.message.split(b"\n")) >= set(ours.message.split(b"\n"))
        and theirs.signed >= ours.signed
    )

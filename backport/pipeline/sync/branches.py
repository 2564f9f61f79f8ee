"""The branches of `sync`, and the backports that are open already."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from pathlib import Path

from backport.config import Config
from backport.errors import ForgeError
from backport.forge import naming, open_forge
from backport.forge.hosted import HostedForge
from backport.forge.queries import OpenPull, open_pulls_into
from backport.git.history import log
from backport.locks import digest
from backport.model import CommitId
from backport.pipeline.record import record_of
from backport.pipeline.sync.request import Grouping
from backport.pipeline.workspace import Branch, Workspace
from backport.plan import messages
from backport.plan.survey import SurveyRow
from backport.results import Candidate

_OWN_GROUP: dict[Grouping, str] = {
    "all": r"sync(\.\d+)?",
    "op": r"sync-op-.+",
    "commit": r"sync-commit-.+",
}
_ANY_ID = "\0"


def group_name(row: SurveyRow, grouping: Grouping) -> str:
    """Name a group so that it, and with it the branch, is the same next week."""
    if grouping == "op":
        return "sync-op-" + (re.sub(r"\W", "-", row.ops[0], flags=re.A)[:60] if row.ops else "none")
    return f"sync-commit-{row.sha[:9]}" if grouping == "commit" else "sync"


class SyncBranches:
    def __init__(
        self, workspace: Workspace, target: Branch, config: Config, grouping: Grouping, push: bool
    ) -> None:
        """Without `push`, a forge that does not answer is only noted."""
        self._workspace, self._repo, self._target = workspace, workspace.repo, target
        self._config, self._grouping, self._push = config, grouping, push
        self._remote = workspace.destination(config.pr)
        self.notes: list[str] = []

    def branch_of(self, group: str) -> str:
        return naming.branch_name(Candidate(branch=self._target.name, group=group), self._config.pr)

    def unfinished_mark(self, branch: str) -> Path:
        """Return a file that exists until this branch of a resolver's work is fully published."""
        name = digest(branch, self._config.resolver.command)
        return self._workspace.state_dir / "unfinished-syncs" / name

    def free_name(self, group: str) -> str:
        """Return the group's name, or another if a person has worked on its branch."""
        names = (group if number == 1 else f"{group}.{number}" for number in count(1))
        name = next(name for name in names if self._may_replace(self.branch_of(name)))
        if name != group:
            taken, used = self.branch_of(group), self.branch_of(name)
            self.notes.append(f"{taken} has manual changes and is left as it is; {used} is used.")
        return name

    @cached_property
    def own(self) -> dict[str, tuple[OpenPull, list[CommitId]]]:
        """The pull requests that this run updates, each with its source commits, by branch."""
        pattern = self._pattern(_OWN_GROUP[self._grouping])
        found = {}
        for pull in self._open_pulls:
            name = pull.head_branch
            is_ours = re.fullmatch(pattern, name) and self._tip(name) == pull.head
            if is_ours and self._may_replace(name):
                record = record_of(self._repo.commit(pull.head))
                found[name] = pull, [sha for sha, _ in record.picks] if record else []
        return found

    def others_by_commit(self, rows: list[SurveyRow]) -> dict[str, OpenPull]:
        """Find the commits that are in any other open pull request into the target."""
        own = [pull for pull, _ in self.own.values()]
        if self._push:
            own += [p for p in self._open_pulls if self.unfinished_mark(p.head_branch).exists()]
        clues = {
            clue: pull for pull in self._open_pulls if pull not in own for clue in _clues(pull)
        }
        lengths = {len(value) for kind, value in clues if kind == "id"}
        found = {}
        for row in rows:
            keys = [("id", row.sha[:length]) for length in lengths]
            keys += [("number", str(messages.own_number(row.subject)))]
            keys += [("title", messages.title(row.subject))]
            if pull := next(filter(None, map(clues.get, keys)), None):
                found[row.sha] = pull
        return found

    def _pattern(self, identifier: str) -> str:
        parts = self.branch_of(_ANY_ID).split(_ANY_ID)
        return f"(?:{identifier})".join(map(re.escape, parts))

    def _tip(self, name: str) -> CommitId | None:
        remote = self._workspace.destination(self._config.pr, name)
        if remote and self._remote and remote.name == self._remote.name:
            remote = self._remote  # It has listed its branches already.
        return remote.fetch_branch(name) if remote and name in remote.branches else None

    def _may_replace(self, name: str) -> bool:
        tips = filter(None, (self._tip(name), self._repo.find(f"refs/heads/{name}")))
        return all(map(self._has_no_manual_work, tips))

    def _has_no_manual_work(self, tip: CommitId) -> bool:
        commit = self._repo.commit(tip)
        record = record_of(commit)
        is_ours = bool(record and record.describes(commit) and not record.by_hand)
        return is_ours or self._repo.is_ancestor(tip, self._target.tip)

    @cached_property
    def _open_pulls(self) -> list[OpenPull]:
        forge = open_forge(self._repo, self._workspace.remote, self._config.pr)
        try:
            if isinstance(forge, HostedForge):
                return open_pulls_into(forge, self._target.name)
        except ForgeError as error:
            if self._push:
                raise
            self.notes.append(f"{error.cause} Each backport branch counts as an open one.")
        return list(self._pushed_branches())

    def _pushed_branches(self) -> Iterator[OpenPull]:
        """Without a forge, a backport is open as long as its branch is on the remote."""
        pattern = re.compile(self._pattern(".+"))
        for name in filter(pattern.fullmatch, self._remote.branches if self._remote else ()):
            tip = str(self._tip(name))
            if commits := log(self._repo, tip, f"^{self._target.tip}"):
                yield OpenPull(name, name, tip, messages=[commit.message for commit in commits])


def _clues(pull: OpenPull) -> Iterator[tuple[str, str]]:
    yield from (("id", sha) for sha in pull.sources)
    named = [sha for message in pull.messages for sha in messages.picked_from(message)]
    yield from (("id", sha) for sha in named)
    # A subject is a weak clue, so it counts only where no message names its source.
    for subject in () if named else (message.partition("\n")[0] for message in pull.messages):
        yield from (("number", number) for number in re.findall(r"\(#(\d+)\)", subject))
        if title := messages.title(subject):
            yield "title", title

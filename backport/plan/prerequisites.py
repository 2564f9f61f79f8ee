"""Finds the fewest unpicked commits that a pick needs in order to apply and pass the checks."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from backport.apply import Pick
from backport.model import Finding, RelatedCommit, TreeId
from backport.plan.order import HistoryOrder
from backport.plan.prerequisite_candidates import Suspect, Suspects
from backport.plan.presence import Ports
from backport.plan.selection import pick_of
from backport.plan.trials import Bounds, FileConflict, OutOfTrials, Trials, is_trouble
from backport.source.ops.paths import facts_of

MAX_PER_FILE = 8
"""A conflict that takes more commits than this is quicker to resolve by hand."""
MAX_PER_FINDING = 4
MAX_PREREQUISITES = 20
BASE_MERGES = 150
REPEATS = 8
"""Trials may merge BASE_MERGES files, and the files that were asked for so many times over."""
CHECKED_BYTES = 150_000
EAGER_FACTOR = 20
"""`--with-prerequisites` multiplies those bounds."""


class _Need(Struct):
    reason: str
    paths: set[str] = set()
    """The files whose conflict or finding it mends."""
    docs_only: bool = True


class PrerequisiteSearch:
    def __init__(
        self, trials: Trials, picks: Sequence[Pick], ports: Ports, order: HistoryOrder
    ) -> None:
        self.repo = trials.repo
        self.trials = trials
        self.asked = list(picks)
        self.order = order
        self.notes: list[str] = []
        self.suspects = Suspects(self.repo, picks, ports, self.notes)
        self.needs: dict[str, _Need] = {}
        self.tried: set[object] = set()
        self.stuck: dict[str, str] = {}
        """The prerequisites that conflict themselves, each with one such file."""

    def run(self, eager: bool) -> list[RelatedCommit]:
        """In history order, but those that only docs need come last."""
        self.trials.bounds = self._bounds(EAGER_FACTOR if eager else 1)
        # The checks cost most, and after a conflict they are run only for this search.
        has_checked = not self.trials.series(self.asked).stop
        wants_checks = eager or has_checked or self.suspects.may_use_what_target_lacks()
        try:
            while self._mend_conflicts() or (wants_checks and self._mend_findings()):
                if len(self.needs) >= MAX_PREREQUISITES:
                    self._say(f"stopped at {len(self.needs)} commits; more may be needed")
                    break
            self._drop_spare(wants_checks)
        except OutOfTrials as bound:
            more = "" if eager else "; --with-prerequisites searches further"
            self._say(f"stopped at its bound of {bound}, so it may have missed some{more}")
        finally:
            self.trials.bounds = None
        related = [self._related(sha) for sha in self.order.sort(list(self.needs))]
        return sorted(related, key=lambda commit: commit.docs_only)

    def _bounds(self, factor: int) -> Bounds:
        series = self.trials.series(self.asked)
        # Code that has been checked once is cheap to check again.
        checked = 0 if series.stop else self.trials.code_size(series.tree)
        merges = BASE_MERGES + REPEATS * self.trials.merges(self.asked)
        return Bounds(merges * factor, CHECKED_BYTES * factor + checked)

    def _related(self, sha: str) -> RelatedCommit:
        need = self.needs[sha]
        reason = need.reason
        if sha in self.stuck:
            reason += f"; it has a conflict of its own in {self.stuck[sha]}"
        commit = self.repo.commit(sha)
        return RelatedCommit(commit.sha, reason, commit.subject, docs_only=need.docs_only)

    def _picks(self, more: Iterable[str] = (), without: str = "") -> list[Pick]:
        extra = [sha for sha in dict.fromkeys([*self.needs, *more]) if sha != without]
        return self.order.merge(self.asked, [pick_of(self.repo, sha) for sha in extra])

    def _picked(self) -> set[str]:
        return {pick.commit.sha for pick in self.asked} | set(self.needs)

    def _mend_conflicts(self) -> bool:
        count = len(self.needs)
        by_pick: dict[str, list[FileConflict]] = {}
        for clash in self.trials.push_through(self._picks()).clashes:
            by_pick.setdefault(clash.pick.commit.sha, []).append(clash)
        self.stuck = {sha: clashes[0].file.path for sha, clashes in by_pick.items()}
        for sha, clashes in by_pick.items():
            cures: list[tuple[str, list[Suspect]]] = []
            for clash in sorted(clashes, key=lambda clash: _is_docs(clash.path)):
                if (sha, clash.path) in self.tried:
                    continue
                self.tried.add((sha, clash.path))
                cure = self._cure(clash, [s.sha for _, found in cures for s in found])
                if cure is None and sha in self.needs:
                    # A person must resolve this prerequisite anyway, so more would only add work.
                    self.tried.update((sha, other.path) for other in clashes)
                    cures = []
                    break
                cures.append((clash.path, cure or []))
            for path, found in cures:
                self._accept(found, path, sha in self.needs and self.needs[sha].docs_only)
        return len(self.needs) > count

    def _cure(self, clash: FileConflict, assumed: list[str]) -> list[Suspect] | None:
        """The fewest commits with which the file merges, or None if there are none."""
        goal = clash.pick.commit.sha

        def trial(suspects: Sequence[Suspect]) -> FileConflict | None:
            picks = self._picks([*assumed, *(suspect.sha for suspect in suspects)])
            end = [pick.commit.sha for pick in picks].index(goal)
            return self.trials.first_clash(picks[: end + 1], clash.path)

        found: list[Suspect] = []
        others = (pick_of(self.repo, sha) for sha in {*assumed, *self.needs} - {goal})
        is_changed = any(f.path == clash.path for p in others for f in self.trials.files(p))
        open_clash = trial([]) if is_changed else clash
        while open_clash:
            known = self._picked() | {*assumed, *(suspect.sha for suspect in found)}
            more = self.suspects.of_clash(open_clash, known)
            if not more:
                return None
            if not found and len(more) > 2 and trial(more[:1]) is None:
                return more[:1]
            if len(found) + len(more) > MAX_PER_FILE:
                self._say(
                    f"gave up on {clash.path}, which more than {MAX_PER_FILE} commits changed"
                )
                return None
            found += more
            open_clash = trial(found)
        return _fewest(found, lambda fewer: trial(fewer) is None)

    def _mend_findings(self) -> bool:
        tree, findings = self._check(self._picks())
        for finding in filter(is_trouble, findings):
            if (key := _key(finding)) in self.tried:
                continue
            self.tried.add(key)
            every = self.suspects.of_finding(finding, self.repo.tree(tree), self._picked())
            suspects = every[:MAX_PER_FINDING]

            def mends(option: Sequence[Suspect], key: tuple[str, str, str] = key) -> bool:
                picks = self._picks(suspect.sha for suspect in option)
                return key not in map(_key, filter(is_trouble, self._check(picks)[1]))

            for option in [*([one] for one in suspects), *[suspects] * (len(suspects) > 1)]:
                if mends(option):
                    self._accept(_fewest(option, mends), finding.path, False)
                    return True
            if every != suspects:
                self._say(f"tried only {MAX_PER_FINDING} commits for a finding in {finding.path}")
        return False

    def _check(self, picks: list[Pick]) -> tuple[TreeId, list[Finding]]:
        tree = self.trials.push_through(picks).tree
        return tree, self.trials.findings(picks, tree)

    def _accept(self, suspects: list[Suspect], path: str, for_docs: bool) -> None:
        is_docs = for_docs or _is_docs(path)
        for suspect in suspects:
            need = self.needs.setdefault(suspect.sha, _Need(suspect.reason))
            need.paths.add(path)
            if need.docs_only and not is_docs:
                need.reason, need.docs_only = suspect.reason, False

    def _drop_spare(self, with_checks: bool) -> None:
        """A commit found for one trouble may also mend another, and so spare its cure."""
        for sha, need in list(self.needs.items()):
            later = list(self.needs)[list(self.needs).index(sha) + 1 :]
            files = (
                file for other in later for file in self.trials.files(pick_of(self.repo, other))
            )
            if not need.paths <= {file.path for file in files}:
                continue
            fewer, now = (self._troubles(self._picks(without=s), with_checks) for s in (sha, ""))
            if fewer <= now:
                del self.needs[sha]

    def _troubles(self, picks: list[Pick], with_checks: bool) -> set[object]:
        clashes = self.trials.push_through(picks).clashes
        findings = filter(is_trouble, self._check(picks)[1] if with_checks else ())
        return {*((clash.pick.commit.sha, clash.path) for clash in clashes), *map(_key, findings)}

    def _say(self, limit: str) -> None:
        self.notes.append(f"The search for prerequisites {limit}.")


def _fewest(found: list[Suspect], works: Callable[[list[Suspect]], bool]) -> list[Suspect]:
    """Leaves out each commit in turn, the least likely first. One at least is needed."""
    for suspect in found[::-1]:
        fewer = [other for other in found if other != suspect]
        if fewer and works(fewer):
            found = fewer
    return found


def _key(finding: Finding) -> tuple[str, str, str]:
    """Identify a finding, even after its line has moved."""
    return finding.kind, finding.path, finding.subject


def _is_docs(path: str) -> bool:
    return facts_of(path).kind == "docs"

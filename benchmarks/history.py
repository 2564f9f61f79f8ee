"""Replays a repository's past backports, and counts how often we give what its maintainers did.

    python -m benchmarks.history CLONE --from main -b 2.x [-b 1.x] [--most N]
    python -m benchmarks.history CLONE --cases FILE [--resolver COMMAND]

Backports are paired with their source commits as `backport audit` pairs them. FILE lists pairs
instead, one JSON object to a line: the `source` commit, the commit it went `onto`, and the
maintainers' commit, `human`. The clone is only read.

With --resolver, each conflict that the `safe` rules leave also goes through a dry run of `backport
pick --resolver`. The resolver gets no ref that leads to the maintainers' commit.

Exits with 1 if a rule changes a clean pick that the maintainers kept.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from posixpath import basename
from tempfile import TemporaryDirectory

from backport.apply import Series, apply_series
from backport.check import check
from backport.config import Config
from backport.config.resolver import ResolverConfig
from backport.errors import BackportError, GitError, UsageError
from backport.git import Repo, Tree
from backport.model import Resolve, TreeId
from backport.pipeline.pick import pick_each
from backport.pipeline.request import PickRequest
from backport.pipeline.workspace import Workspace
from backport.plan.originals import find_originals
from backport.plan.selection import pick_of
from backport.resolver.shell import with_script_of

TIERS: tuple[Resolve, ...] = ("safe", "all")
MARKS = ("resolved", "checked", "agree", "same")


@dataclass(frozen=True)
class Case:
    source: str
    onto: str
    human: str


@dataclass
class Score:
    picks: Counter[str] = field(default_factory=Counter)
    files: dict[tuple[Resolve, str], list[bool]] = field(default_factory=lambda: defaultdict(list))
    """For each tier and rule: whether each file that it helped to settle agrees."""
    left: Counter[str] = field(default_factory=Counter)
    """Of the conflicts that `safe` leaves: how the resolver did, and how `all` did."""


def mine(repo: Repo, source: str, branch: str) -> Iterator[Case]:
    """The branch's commits that carry exactly one source commit, newest first."""
    tip, source_tip = repo.resolve(branch), repo.resolve(source)
    fork = repo.merge_base(tip, source_tip)
    if fork is None:
        raise UsageError(f"{branch} and {source} share no history.", "Check -b and --from.")
    by_commit = find_originals(repo, fork, tip, lambda: source_tip).sources
    uses = Counter(sha for sources in by_commit.values() for sha in sources)
    for human, sources in reversed(by_commit.items()):
        if len(sources) == 1 == uses[sources[0]]:
            yield Case(sources[0], repo.commit(human).parents[0], human)


def listed(repo: Repo, file: Path) -> Iterator[Case]:
    for number, line in enumerate(file.read_text(encoding="utf-8-sig").splitlines(), 1):
        try:
            ids = [json.loads(line)[key] for key in ("source", "onto", "human")] if line else []
        except (ValueError, KeyError, TypeError):
            raise UsageError(
                f"{file}, line {number}, is no case.", "Give `source`, `onto` and `human` as JSON."
            ) from None
        if ids:
            yield Case(*map(repo.resolve, ids))


def agrees(ours: Tree, human: Tree, path: str) -> bool:
    return (ours.read(path) or b"").split() == (human.read(path) or b"").split()


def replay(workspace: Workspace, case: Case, score: Score) -> None:
    repo = workspace.repo
    picks, human = [pick_of(repo, case.source)], repo.tree(case.human)
    plain = apply_series(repo, picks, case.onto, "none")
    if not plain.stop:
        if plain.tree == human.id:
            unchanged = apply_series(repo, picks, case.onto, "safe").tree == human.id
            score.picks.update({"kept": 1, "kept unchanged": unchanged})
        return
    conflicted = [stages.path for stages in plain.stop.unmerged]
    results = [apply_series(repo, picks, case.onto, tier) for tier in TIERS]
    score.picks["conflicts"] += 1
    for tier, series in zip(TIERS, results, strict=True):
        tree = repo.tree(series.stop.tree if series.stop else series.tree)
        if not series.stop:
            score.picks[f"{tier} resolved"] += 1
            score.picks[f"{tier} agree"] += all(agrees(tree, human, path) for path in conflicted)
            score.picks[f"{tier} same"] += tree.id == human.id
        for path, rule in settled_files(series, conflicted):
            score.files[tier, rule].append(agrees(tree, human, path))
    if results[0].stop and workspace.config.resolver.command:
        by_rules = None if results[1].stop else results[1].tree
        trees = {"resolver": by_resolver(workspace, case), "all": by_rules}
        line = case.source[:9]
        for name, made in trees.items():
            reached = marks(repo, case, conflicted, repo.tree(made)) if made else []
            score.left.update(f"{name} {mark}" for mark in reached)
            line += f"  {name}: {' '.join(reached) or 'conflict':29}"
        score.left["conflicts"] += 1
        print(line.rstrip(), flush=True)


def by_resolver(workspace: Workspace, case: Case) -> TreeId | None:
    """Return the tree that the resolver makes in a dry run, unless it gives up."""
    request = PickRequest(
        revisions=(case.source,),
        branches=(case.onto,),
        source=case.source,
        dry_run=True,
        resolver=workspace.config.resolver.command,
    )
    [results] = pick_each(workspace, request)
    if results.error:
        raise BackportError(results.error.text)
    return results.tree


def marks(repo: Repo, case: Case, conflicted: list[str], tree: Tree) -> list[str]:
    """List which of `MARKS` a tree without conflicts earns."""
    human = repo.tree(case.human)
    findings = check(repo.tree(case.onto), tree, [repo.tree(case.source)])
    has_errors = any(finding.severity == "error" for finding in findings)
    does_agree = all(agrees(tree, human, path) for path in conflicted)
    return list(compress(MARKS, (True, not has_errors, does_agree, tree.id == human.id)))


def settled_files(series: Series, conflicted: list[str]) -> set[tuple[str, str]]:
    """Each file that rules settled entirely, by the target's path, with each rule involved."""
    hunks = series.stop.hunks if series.stop else series.steps[0].hunks
    unsettled = {hunk.path for hunk in hunks if hunk.fate == "conflict"}
    renamed = {basename(path): path for path in conflicted}
    return {
        (h.path if h.path in conflicted else renamed.get(basename(h.path), h.path), h.rule)
        for h in hunks
        if h.rule and h.path not in unsettled
    }


def measure(repo: Repo, cases: Iterable[Case], resolver: ResolverConfig) -> Score:
    """A scratch clone takes the new objects, and has no rerere cache to give the answers away."""
    score = Score()
    with TemporaryDirectory() as folder:
        repo.run("clone", "-q", "--bare", "--shared", str(repo.git_dir), folder)
        # With no remote, a pick fetches nothing.
        repo.run("-C", folder, "remote", "remove", "origin")
        with Workspace.open(Path(folder), read_only=True) as scratch:
            scratch.config = Config(resolver=resolver)
            for case in cases:
                try:
                    replay(scratch, case, score)
                except GitError as error:
                    print(f"Skipped {case.source[:9]}: {error.cause}", file=sys.stderr)
    return score


def share(part: int, whole: int) -> str:
    return f"{part}/{whole}" + (f" ({part / whole:.0%})" if whole else "")


def show(score: Score) -> None:
    picks = score.picks
    unchanged = share(picks["kept unchanged"], picks["kept"])
    print(f"Clean picks that the maintainers kept, and that safe leaves unchanged: {unchanged}")
    print(f"\n{'tier':6}{'conflicts resolved':22}{'of those, agree':22}same tree")
    for tier in TIERS:
        resolved = picks[f"{tier} resolved"]
        print(
            f"{tier:6}{share(resolved, picks['conflicts']):22}"
            f"{share(picks[f'{tier} agree'], resolved):22}"
            f"{share(picks[f'{tier} same'], picks['conflicts'])}"
        )
    print(f"\n{'files that agree':20}{'safe':18}all")
    for rule in sorted({rule for _, rule in score.files}):
        safe, bold = (score.files.get((tier, rule), []) for tier in TIERS)
        print(f"{rule:20}{share(sum(safe), len(safe)):18}{share(sum(bold), len(bold))}")
    if total := score.left["conflicts"]:
        print(f"\nOf the {total} conflicts that safe leaves:")
        print(f"{'':10}{'resolved':16}{'and no error':16}{'agree':16}same tree")
        for name in ("resolver", "all"):
            counts = (score.left[f"{name} {mark}"] for mark in MARKS)
            print(f"{name:10}" + "".join(f"{share(n, total):16}" for n in counts).rstrip())


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("clone", type=Path)
    parser.add_argument("--from", dest="source", default="HEAD", help="the development branch")
    chosen = parser.add_mutually_exclusive_group(required=True)
    chosen.add_argument("-b", "--branch", action="append", help="a release branch; repeatable")
    chosen.add_argument("--cases", type=Path, metavar="FILE")
    parser.add_argument("--most", type=int, metavar="N", help="only each branch's newest backports")
    defaults = ResolverConfig()
    parser.add_argument("--resolver", metavar="COMMAND", help="also measure this resolver")
    parser.add_argument("--attempts", type=int, default=defaults.attempts, metavar="N")
    parser.add_argument("--timeout", type=float, default=defaults.timeout, metavar="SECONDS")
    args = parser.parse_args()
    if args.attempts < 1 or args.timeout <= 0:
        parser.error("--attempts and --timeout must be more than 0.")
    # The resolver runs in another folder, and a script's path is meant from this one.
    command = args.resolver and with_script_of(Path.cwd(), args.resolver)
    resolver = ResolverConfig(command, attempts=args.attempts, timeout=args.timeout)
    try:
        with Repo.open(args.clone.resolve(strict=True)) as repo:
            groups = [mine(repo, args.source, branch) for branch in args.branch or ()]
            cases = [
                c for group in groups or [listed(repo, args.cases)] for c in [*group][: args.most]
            ]
            if not cases:
                raise UsageError("No backport names its source commit.", "Check -b and --from.")
            score = measure(repo, cases, resolver)
    except BackportError as error:
        parser.exit(error.exit_code, f"{error.cause} {error.next_step}\n")
    except OSError as error:
        parser.exit(UsageError.exit_code, f"{error}\n")
    show(score)
    return int(score.picks["kept unchanged"] < score.picks["kept"])


if __name__ == "__main__":
    sys.exit(main())

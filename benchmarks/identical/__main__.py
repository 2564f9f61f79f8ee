"""`python -m benchmarks.identical [--cache DIR] [--only NAME] [--compile-only]`"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.identical.compiler import compile_op
from benchmarks.identical.functions import Reached, reached
from benchmarks.identical.project import RELEASE, Case, Project, catalogue
from benchmarks.measure import Claim, conclude, program

_CATALOGUES = ("harmless", "changing")
_LEAST_SHARE = 0.9


@dataclass(frozen=True)
class Outcome:
    case: Case
    harmless: bool
    equal: bool
    """What the compiler says."""
    identical: bool | None = None
    """What the tool says, if it says anything."""
    reason: str = ""

    @property
    def is_wrong(self) -> bool:
        return bool(self.identical) and not self.equal

    @property
    def is_missed(self) -> bool:
        return self.harmless and self.equal and not self.identical


def _compiled(project: Project, case: Case, cache: Path) -> Reached:
    return reached(compile_op(project.package, case.op, case.device, cache))


def _ask(project: Project, device: str) -> tuple[bool | None, str]:
    command = ["pick", project.source, "-b", RELEASE, "--from", "master", "--dry-run", "--json"]
    env = os.environ | {"BACKPORT_CACHE_DIR": str(project.root.parent / "cache")}
    done = subprocess.run(
        [program("backport"), *command], cwd=project.root, env=env, capture_output=True, text=True
    )
    try:
        target = json.loads(done.stdout)["targets"][0]
    except (ValueError, LookupError):
        return None, f"exited with {done.returncode}: {done.stdout}{done.stderr}"
    return (target.get("identical") or {}).get(device), json.dumps(target.get("comparisons"))


def judge(case: Case, harmless: bool, cache: Path, ask: bool) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), case)
        identical, reason = _ask(project, case.device) if ask else (None, "")
        source = _compiled(project, case, cache)
        project.check_out_backport()
        equal = source == _compiled(project, case, cache)
    return Outcome(case, harmless, equal, identical, reason)


def controls(case: Case, cache: Path) -> Iterator[Claim]:
    """The comparison has to see the small change that is picked, and not where code stands."""
    plain = Case(name="control", op=case.op, device=case.device, files={"notes.txt": ""})
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), plain)
        picked = _compiled(project, plain, cache)
        # This changes the preprocessed source, so the cache cannot make the two equal.
        unused = 'const char* never_called(int n) { return n ? "one" : "other"; }\n\n'
        project.source_file.write_text(unused + project.source_file.read_text())
        shifted = _compiled(project, plain, cache)
        project.check_out_release()
        unpicked = _compiled(project, plain, cache)
    name = f"control, {case.op} on {case.device}"
    size = f"{picked.functions} host functions and {picked.kernels} kernels"
    yield picked == shifted, f"{name}: {size} stay equal below an unused function"
    yield picked != unpicked, f"{name}: they differ without the picked change"


def _claims(outcomes: Sequence[Outcome]) -> Iterator[Claim]:
    different = [each for each in outcomes if not each.equal]
    wrong = sum(each.is_wrong for each in different)
    yield not wrong, f"{wrong} of {len(different)} edits that compile differently are identical"
    harmless = [each for each in outcomes if each.harmless and each.equal]
    found = sum(not each.is_missed for each in harmless)
    yield (
        found >= _LEAST_SHARE * len(harmless),
        f"{found} of {len(harmless)} harmless edits are identical (at least {_LEAST_SHARE:.0%})",
    )
    silent = sum(each.identical is None for each in outcomes)
    yield not silent, f"{silent} of {len(outcomes)} picks give no answer"


def main() -> int:
    work = [(case, name == "harmless") for name in _CATALOGUES for case in catalogue(name)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", metavar="DIR", type=Path, help="keep compiled code here")
    parser.add_argument("--only", metavar="NAME", action="append", help="this case; repeatable")
    parser.add_argument(
        "--compile-only", action="store_true", help="check the cases without asking the tool"
    )
    args = parser.parse_args()
    if unknown := set(args.only or ()) - {case.name for case, _ in work}:
        parser.error(f"there is no case {min(unknown)!r}")
    work = [(case, harmless) for case, harmless in work if case.name in (args.only or [case.name])]
    outcomes = []
    with tempfile.TemporaryDirectory() as scratch:
        cache = (args.cache or Path(scratch)).absolute()
        cache.mkdir(parents=True, exist_ok=True)
        for case, harmless in work:
            outcomes.append(outcome := judge(case, harmless, cache, not args.compile_only))
            answer = {True: "identical", False: "not identical", None: "-"}[outcome.identical]
            meant = "harmless" if harmless else "changing"
            truth = "equal" if outcome.equal else "different"
            print(meant, case.name, case.op, case.device, truth, answer, sep=" | ", flush=True)
        firsts = {case.device: case for case, _ in reversed(work)}
        claims = [claim for case in firsts.values() for claim in controls(case, cache)]
    print()
    for each in outcomes:
        if each.harmless != each.equal:
            print(f"{each.case.name} does not compile as it was meant to, and counts as it does")
        if not args.compile_only and (each.is_wrong or each.is_missed):
            kind = "Wrongly identical" if each.is_wrong else "Missed"
            print(f"{kind}: {each.case}\n  {each.reason}")
    print(f"{sum(os.times()[:4]):.0f} s of CPU")
    return conclude([*claims, *(() if args.compile_only else _claims(outcomes))])


if __name__ == "__main__":
    sys.exit(main())

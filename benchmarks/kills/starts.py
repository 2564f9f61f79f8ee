"""The states that a scenario can start from. Each is made once, and saved under its name."""

import sys
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from backport.model import Build, OpResult, Result
from backport.report import folder
from backport.report.schema import to_json
from backport.report.view import to_report, to_results
from backport.results import Run as DeviceRun
from benchmarks.kills.run import Run
from benchmarks.kills.site import Site
from benchmarks.measure import git


def prepare(site: Site, name: str) -> None:
    if not site.has(name):
        earlier, step = _STARTS[name]
        prepare(site, earlier)
        with site.restored(earlier, with_forge=name == "hosted"):
            step(site)
            site.save(name)


def finished(site: Site, code: int, *args: str) -> Run:
    run = Run(site, args)
    if run.end() != code:
        sys.exit(f"`{' '.join(args)}` does not work even undisturbed: {run}")
    return run


def _resolve_by_hand(site: Site) -> None:
    pick = ("pick", site.conflicting, "--no-build", "--report-dir", str(site.reports))
    [target] = finished(site, 3, *pick).targets
    Path(target["conflict"]["worktree"], "notes.txt").write_text("resolved\n")


def _open_a_draft(site: Site) -> None:
    assert site.forge
    finished(site, 0, "pick", site.clean, "--no-build", "--report-dir", str(site.reports))
    [pull] = site.forge.server.open_pulls()
    pull.body = f"A person wrote this.\n\n{pull.body}\n\nAnd this."
    _write_evidence(site, "cpu", "passed")


def _make_it_mergeable(site: Site) -> None:
    finished(site, 0, "publish", str(site.home / "cpu"))
    _write_evidence(site, "cuda", "failed")


def _backport_by_hand(site: Site) -> None:
    assert site.forge
    git(work := site.home / "tmp", "clone", "-q", "--template=", "-b2.x", str(site.remote), ".")
    git(work, "-c", "user.name=A", "-c", "user.email=a@b.invalid", "cherry-pick", "-x", site.clean)
    git(work, "push", "-q", "origin", "HEAD:by-hand")
    git(site.clone, "fetch", "-q")
    site.forge.server.add_pull("Scale by three", "2.x", "by-hand", body="A person wrote this.")
    finished(site, 0, "audit", "origin/2.x..origin/by-hand", "--report-dir", str(site.reports))


def _write_evidence(site: Site, device: str, result: Result) -> None:
    """Write the folder that `verify` would on a machine with this device, without its cost."""
    [results] = map(to_results, folder.load(site.reports).targets)
    assert results.head
    run = DeviceRun(
        tree=results.tree,
        devices=[device],
        tested=True,
        builds=[Build("backport", results.head, "built")],
        ops=[OpResult("scale", device, result, required=True)],
    )
    (site.home / device).mkdir()
    report = to_report([replace(results, runs=[run])])
    (site.home / device / folder.REPORT).write_bytes(to_json(report))


_STARTS: dict[str, tuple[str, Callable[[Site], None]]] = {
    "resolved": ("fresh", _resolve_by_hand),
    "hosted": ("fresh", lambda site: None),
    "draft": ("hosted", _open_a_draft),
    "mergeable": ("draft", _make_it_mergeable),
    "audited": ("hosted", _backport_by_hand),
}
"""For each: the state before it, and what leads from there."""

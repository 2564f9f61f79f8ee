"""The commands that are stopped, and how each goes when it is left alone."""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.kills.run import Run, boundary_of
from benchmarks.kills.site import Site
from benchmarks.kills.starts import finished, prepare

HOLD = "RESOLVER_HOLD"
"""Names a file. The resolver writes its own id and its child's there, and waits for the child."""
_RESOLVER = f"""printf 'half done' >> notes.txt
if [ -n "${HOLD}" ] && [ ! -e "${HOLD}" ]; then sleep 60 & echo $$ $! > "${HOLD}"; wait; fi
echo 'as main has it' > notes.txt"""


@dataclass(frozen=True)
class Scenario:
    name: str
    start: str
    """The saved state of the site."""
    args: tuple[str, ...]
    seconds: float
    boundaries: list[str]
    writes: int
    """How often it writes to the forge."""
    result: object
    second_result: object
    """That of the same command once more, when its work is done."""
    published: list[str]

    @classmethod
    def observe(cls, site: Site, name: str, start: str, code: int, *args: str) -> "Scenario":
        prepare(site, start)
        with site.restored(start):
            started = time.monotonic()
            run = finished(site, code, *args)
            seconds = time.monotonic() - started
            boundaries = list(dict.fromkeys(filter(None, map(boundary_of, run.said))))
            writes = site.forge.writes if site.forge else 0
            published = site.published()
            (again := Run(site, args)).end()
            if again.process.returncode != code and "--continue" not in args:
                sys.exit(f"`{name}` does not work a second time: {again}")
        results = run.result, again.result
        return cls(name, start, args, seconds, boundaries, writes, *results, published)

    @property
    def builds(self) -> bool:
        return "--python" in self.args


def scenarios(site: Site, build: bool, only: Sequence[str] = ()) -> list[Scenario]:
    """Observe the chosen scenarios. The quicker ones come first."""
    pick, sync = ((command, "--report-dir", str(site.reports)) for command in ("pick", "sync"))
    resolver, python = ("--resolver", _RESOLVER), ("--python", sys.executable)
    known = {
        "continuing": ("resolved", 0, ("pick", "--continue")),
        "unbuilt": ("fresh", 0, (*pick, site.clean, "--no-build")),
        "pausing": ("fresh", 3, (*pick, site.conflicting, "--no-build")),
        "syncing": ("fresh", 0, (*sync, "--no-build")),
        "resolving": ("fresh", 0, (*pick, site.conflicting, "--no-build", *resolver)),
        "sync-resolving": ("fresh", 0, (*sync, "--no-build", *resolver)),
        "commenting": ("audited", 0, ("publish", str(site.reports))),
        "approving": ("draft", 0, ("publish", str(site.home / "cpu"))),
        "blocking": ("mergeable", 1, ("publish", str(site.home / "cuda"))),
        "opening": ("hosted", 0, (*pick, site.clean, "--no-build")),
        "sync-opening": ("hosted", 0, (*sync, "--no-build", *resolver)),
    }
    if build:
        known["verified"] = ("fresh", 0, (*pick, site.clean, *python))
        known["bisecting"] = ("fresh", 0, (*sync, *python))
    if unknown := set(only).difference(known):
        sys.exit(f"There is no scenario {min(unknown)}. Choose from: {', '.join(known)}.")
    return [
        Scenario.observe(site, name, start, code, *args)
        for name, (start, code, args) in known.items()
        if name in only or not only
    ]

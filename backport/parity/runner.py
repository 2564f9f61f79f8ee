"""Runs tests and replays in a built worktree."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from backport.build import Built, Interpreter
from backport.build.builder import SIDE_NAMES
from backport.config.verify import ParityConfig
from backport.parity.scope import Scope
from backport.parity.supervisor import Call, Journal, supervise
from backport.progress import Progress


class Case(msgspec.Struct):
    """A recorded call, or one variation of it."""

    id: str
    call: Call
    variation: str
    device: str
    limit: float
    group: str
    """After a crash or a hang, the rest of its group is left out."""
    has_peer: bool = False
    reference: str | None = None


@dataclass(frozen=True)
class Runner:
    interpreter: Interpreter
    config: ParityConfig
    devices: list[str]
    checkout: Path | None
    logs: Path
    progress: Progress

    def tests(
        self,
        built: Built,
        scope: Scope,
        *,
        only: Sequence[str] | None = None,
        seed: int = 0,
        recording: Path | None = None,
    ) -> Journal:
        """Run the scope's tests, or `only` some. Changed lines are followed on the backport."""
        wanted = scope.tests if only is None else {test.partition("::")[0] for test in only}
        files = sorted(path for path in wanted if path in built.tree)
        if not files:
            return Journal()
        follows = built.record.side == "backport" and only is None
        lines = scope.changed_lines if follows else {}
        settings = {
            "module": "run_tests",
            "files": files,
            "only": only and list(only),
            "seed": seed,
            "recording": recording,
            "devices": ["cpu", *self.devices],
            "watch": scope.watched,
            "changed_lines": {path: lines[path] for path in lines if path.endswith(".py")},
            "has_torch": self.interpreter.torch is not None,
        }
        again = " again" if seed else ""
        return self._run(built, scope, settings, "tests", f"Testing {{}}{again}")

    def replay(
        self, built: Built, scope: Scope, mode: str, cases: list[Case], **folders: Path | None
    ) -> Journal:
        """`folders` are those that the mode of probe/replay.py reads and writes."""
        if not cases:
            return Journal()
        tolerances = {name: (t.rtol, t.atol) for name, t in self.config.tolerance.items()}
        settings = {
            "module": "replay",
            "mode": mode,
            "cases": msgspec.to_builtins(cases),
            "tolerances": tolerances,
            "expected_after": None,
            **folders,
        }
        return self._run(built, scope, settings, "replay", f"Replaying {len(cases)} calls on {{}}")

    def _run(
        self, built: Built, scope: Scope, settings: dict[str, Any], name: str, title: str
    ) -> Journal:
        side = built.record.side
        checkout = self.checkout and self.checkout.resolve()
        settings |= {"packages": scope.packages, "namespaces": scope.namespaces}
        log = self.logs / f"{name}-{side}.log"
        with self.progress.step(title.format(SIDE_NAMES[side])) as update:
            return supervise(
                built, settings | {"checkout": checkout}, self.config.timeout, log, update
            )

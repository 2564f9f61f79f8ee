"""Runs tests and replays in a built worktree."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from backport.build import Built, Interpreter
from backport.build.builder import SIDE_NAMES
from backport.config.verify import ParityConfig
from backport.parity.cases import ReplayCase
from backport.parity.scope import Scope
from backport.parity.supervisor import Journal, supervise
from backport.progress import Progress
from backport.source.devices import torch_type


@dataclass(frozen=True)
class Runner:
    interpreter: Interpreter
    config: ParityConfig
    devices: list[str]
    checkout: Path | None
    logs: Path
    progress: Progress

    @property
    def torch_types(self) -> list[str]:
        """The devices as torch names them, and so as recorded calls do."""
        return list(map(torch_type, self.devices))

    def tests(
        self,
        built: Built,
        scope: Scope,
        *,
        only: Sequence[str] | None = None,
        seed: int = 0,
        recording: Path | None = None,
    ) -> Journal:
        """Run the scope's tests, or `only` some. Changed lines are traced on the backport."""
        wanted = scope.tests if only is None else {test.partition("::")[0] for test in only}
        files = sorted(path for path in wanted if path in built.tree)
        if not files:
            return Journal()
        traces = built.record.side == "backport" and only is None
        lines = scope.changed_lines if traces else {}
        settings = {
            "module": "run_tests",
            "files": files,
            "only": only and list(only),
            "seed": seed,
            "recording": recording,
            "devices": ["cpu", *self.torch_types],
            "data_files": scope.data_files if traces else [],
            "watch": scope.watched,
            "changed_lines": {path: lines[path] for path in lines if path.endswith(".py")},
        }
        again = " again" if seed else ""
        return self._run(built, scope, settings, "tests", f"Testing {{}}{again}")

    def replay(
        self, built: Built, scope: Scope, mode: str, cases: list[ReplayCase], **folders: Path | None
    ) -> Journal:
        """Replay cases in a mode of probe/replay.py, with the `folders` that this mode uses."""
        if not cases:
            return Journal()
        tolerances = {name: (t.rtol, t.atol) for name, t in self.config.tolerance.items()}
        settings = {
            "module": "replay",
            "mode": mode,
            "cases": msgspec.to_builtins(cases),
            "tolerances": tolerances,
            **folders,
        }
        calls = "resized calls" if all(case.is_resized for case in cases) else "calls"
        title = f"Replaying {len(cases)} {calls} on {{}}"
        return self._run(built, scope, settings, "replay", title)

    def _run(
        self, built: Built, scope: Scope, settings: dict[str, Any], name: str, title: str
    ) -> Journal:
        side = built.record.side
        settings |= {
            "packages": scope.packages,
            "namespaces": scope.namespaces,
            "has_torch": self.interpreter.torch is not None,
            "checkout": self.checkout and self.checkout.resolve(),
        }
        log = self.logs / f"{name}-{side}.log"
        with self.progress.step(title.format(SIDE_NAMES[side])) as update:
            return supervise(built, settings, self.config.timeout, log, update)

"""Runs tests and replays in a built worktree."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from backport.build import Built, Interpreter
from backport.build.builder import SIDE_NAMES
from backport.build.recipe import backend_of
from backport.config.verify import ParityConfig
from backport.parity.coverage import lines_to_trace
from backport.parity.journal import Journal
from backport.parity.moved import moves
from backport.parity.probe.protocol import (
    ImportPackages,
    Job,
    ListPackage,
    Mode,
    ReplayCalls,
    ReplayCase,
    ReplayFolders,
    ReplayOptions,
    RunTests,
    Task,
)
from backport.parity.scope import Scope
from backport.parity.server import Server
from backport.parity.supervisor import JobFolder, Limits, supervise
from backport.phrases import count
from backport.progress import Progress
from backport.source.devices import torch_type

_TITLES: dict[Mode, str] = {
    "recheck": "Checking {calls} again on {side}",
    "relate": "Comparing {calls} across the commits",
    "trace": "Tracing {calls} on {side}",
    "time": "Timing {calls} on {side}",
    "simplify": "Shrinking {calls}",
    "show": "Writing tests for {calls}",
    "test": "Trying the tests for {calls} on {side}",
}


@dataclass(frozen=True)
class Runner:
    interpreter: Interpreter
    config: ParityConfig
    devices: list[str]
    checkout: Path | None
    logs: Path
    progress: Progress
    build_timeout: float = 0
    jobs: JobFolder | None = None
    server: Server | None = None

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
        watched: Sequence[str] | None = None,
        seconds: float = math.inf,
    ) -> Journal:
        """Run the scope's tests, or `only` some. With a limit of `seconds`, those left out."""
        wanted = scope.tests if only is None else sorted({t.partition("::")[0] for t in only})
        files = [path for path in wanted if (built.path / path).is_file()]
        if not files:
            return Journal()
        task = RunTests(
            files=files,
            only=None if only is None else list(only),
            selected=scope.selected,
            deselected=scope.deselected,
            seed=seed,
            recording=str(recording) if recording else None,
            watch=list(scope.watched if watched is None else watched),
            likely=scope.choice.likely,
            narrowed=scope.choice.narrowed,
            runs_the_rest=seconds != math.inf,
            changed_lines=lines_to_trace(scope) if built.record.side == "backport" else {},
            data_files=scope.data_files,
            seconds=seconds,
        )
        title = f"Testing {SIDE_NAMES[built.record.side]}{' again' if seed else ''}"
        return self._run(built, scope, task, "tests", title)

    def loaded_files(self, built: Built, scope: Scope) -> set[str] | None:
        """Return the modules that importing the project's packages loads. None if that fails."""
        title = f"Importing {SIDE_NAMES[built.record.side]}"
        journal = self._run(built, scope, ImportPackages(), "import", title)
        return None if journal.error else set(journal.done.opened)

    def shipped_files(self, built: Built, scope: Scope) -> set[str] | None:
        """Return the files that an installed copy of the project has. None if that fails."""
        title = f"Packaging {SIDE_NAMES[built.record.side]}"
        journal = self._run(built, scope, ListPackage(*backend_of(built.tree)), "package", title)
        names = set(journal.done.opened)
        roots = ("" if root == "." else f"{root}/" for root in built.roots)
        return None if journal.error else {root + name for root in roots for name in names}

    def replay(
        self,
        built: Built,
        scope: Scope,
        mode: Mode,
        cases: Sequence[ReplayCase],
        folders: ReplayFolders,
        options: ReplayOptions,
    ) -> Journal:
        if not cases:
            return Journal()
        moved = moves(built.tree, {case.recorded_id: case.call for case in cases}.values())
        tolerances = {name: (t.rtol, t.atol) for name, t in self.config.tolerance.items()}
        task = ReplayCalls(
            mode, built.record.side, list(cases), moved, tolerances, folders, options
        )
        title = _TITLES.get(mode, "Replaying {calls} on {side}")
        title = title.format(calls=count(len(cases), "call"), side=SIDE_NAMES[built.record.side])
        return self._run(built, scope, task, "replay", title)

    def _run(
        self,
        built: Built,
        scope: Scope,
        task: Task,
        name: str,
        title: str,
    ) -> Journal:
        log, folder = self.logs / f"{name}-{built.record.side}.log", self.jobs
        assert folder
        folder.reset()
        sandbox, server = folder.allowing(built.sandbox), None
        with self.progress.step(title) as update:
            if self.server and self.server.can_run(sandbox):
                server = str(self.server.folder)
                sandbox = sandbox.allowing(write=[self.server.folder])
            job = Job(
                task=task,
                root=str(built.path),
                roots=list(built.roots),
                packages=scope.packages,
                namespaces=scope.namespaces,
                devices=["cpu", *self.torch_types]
                if isinstance(task, RunTests)
                else self.torch_types,
                has_torch=self.interpreter.torch is not None,
                checkout=str(self.checkout.resolve()) if self.checkout else None,
                server=server,
                journal=str(folder.journal),
                kernel_file=str(folder.kernel),
                scratch=str(folder.temporary / "pytest"),
                stand_in=stand_in.module if (stand_in := self.interpreter.stand_in) else None,
            )
            limits = Limits(self.config.timeout, self.build_timeout)
            return supervise(
                dataclasses.replace(built, sandbox=sandbox), folder, job, limits, log, update
            )

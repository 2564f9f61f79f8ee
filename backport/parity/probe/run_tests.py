"""Runs pytest, journals each test, and on the source's side records the calls that they make."""

from __future__ import annotations

import fnmatch
import os
import sys
import time
from contextlib import ExitStack
from types import FrameType
from typing import Any, Iterator

import pytest

from . import stand_in
from .device_faults import exit_after_a_fault
from .imports import ForeignCode
from .job import ProbeJob
from .lenient import go_on_after_failed_checks
from .protocol import (
    DoneEvent,
    EndEvent,
    Outcome,
    RunTests,
    StartEvent,
    TotalEvent,
)
from .seeds import seed_all
from .tracer import Tracer, executable_lines

_LONGEST_MESSAGE = 400
_SETTINGS = {
    # Without capture, the log keeps what a crashing kernel said, and endless output can be stopped.
    "capture": ("no", "-s"),
    # Workers would escape the probe, and coverage would take over its trace function.
    "numprocesses": (0, "-n0"),
    "no_cov": (True, "--no-cov"),
}
"""By the name of each option: its value, and the flag that gives it."""


class _Plugin:
    def __init__(self, job: ProbeJob, task: RunTests) -> None:
        self._job, self._task = job, task
        self._kernels = self._recorder = None
        if job.settings.has_torch:
            from .kernels import Kernels
            from .recorder import Recorder

            self._recorder = Recorder(job, task.recording) if task.recording else None
            self._kernels = Kernels(job, self._kernel_call)
        self._tracer = Tracer(job, task.changed_lines, task.watch, self._python_call)
        self._foreign = ForeignCode(job)
        self._outcome: Outcome = "passed"
        self._detail = ""
        self._called = False
        self._is_likely = True
        self._read_at_import: set[str] = set()
        self._launches_before = 0
        if stand_in.makes_up_results():
            go_on_after_failed_checks(self._has_launched)
        self._deadline = time.monotonic() + task.seconds

    def _has_launched(self) -> bool:
        return stand_in.activity("launches") > self._launches_before

    def _kernel_call(self, kind: str, module: str, name: str, inputs: Any) -> None:
        if self._recorder and (self._is_likely or self._called):
            self._recorder.store(kind, module, name, inputs)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any, args: list[str]) -> Iterator[None]:
        """Turn off what would hide the tests from us, if the project's settings have loaded it."""
        options = early_config.known_args_namespace
        for name, (value, flag) in _SETTINGS.items():
            if hasattr(options, name):
                setattr(options, name, value)
                args.append(flag)
        # The project's code starts here. Tracing pytest's own start would only slow it.
        self._tracer.start()
        yield

    def pytest_configure(self, config: Any) -> None:
        config.option.forked = False

    def _python_call(self, frame: FrameType) -> None:
        code = frame.f_code
        self._called = self._called or bool(code.co_argcount or code.co_kwonlyargcount)
        if self._recorder:
            self._recorder.python_call(frame)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._job.emit(EndEvent(report.nodeid, report.outcome, _cause(report)))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        only = self._task.only
        items[:] = [
            item
            for item in items
            if item.nodeid not in self._job.skip
            and not _is_benchmark(item)
            and not any(fnmatch.fnmatch(item.nodeid, each) for each in self._task.deselected)
            and any(fnmatch.fnmatch(item.nodeid, each) for each in self._task.selected or ["*"])
            and (only is None or item.nodeid in only or item.nodeid.partition("::")[0] in only)
            and self._is_chosen(item.nodeid)
        ]
        self._job.emit(TotalEvent(len(items)))
        self._read_at_import = self._tracer.ever_opened & set(self._task.data_files)

    def _is_chosen(self, test: str) -> bool:
        file, _, name = test.partition("[")[0].partition("::")
        names = self._task.narrowed.get(file)
        if names is None:
            return True
        is_named = name in names or name.partition("::")[0] in names
        return not is_named if self._task.runs_the_rest else is_named

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        self._foreign.report()
        self._job.emit(StartEvent(item.nodeid))
        self._outcome, self._detail, self._called = "passed", "", False
        self._is_likely = item.nodeid.partition("::")[0] in self._task.likely
        self._tracer.forget(but=self._read_at_import)
        if self._recorder:
            self._recorder.test = item.nodeid
        if self._kernels:
            self._kernels.reached.clear()
        seed_all(self._task.seed)
        started = time.monotonic()
        self._launches_before, ops_before = map(stand_in.activity, ("launches", "ops"))
        self._tracer.start()  # A test may have replaced the trace function.
        seen: dict[str, Any] = {}
        with ExitStack() as stack:
            if stand_in.is_emulator():
                seen = stack.enter_context(stand_in.recording())
            yield
        exit_after_a_fault(self._job.settings.devices)
        if unsupported := seen.get("unsupported"):
            self._outcome, self._detail = "skipped", f"The emulator cannot run {unsupported}."
        reached = sorted(self._kernels.reached) if self._kernels else []
        used_stand_in = self._has_launched() or stand_in.activity("ops") > ops_before
        end = EndEvent(
            on_stand_in=used_stand_in and stand_in.makes_up_results() and self._outcome == "passed",
            id=item.nodeid,
            outcome=self._outcome,
            detail=self._detail,
            kernels=reached,
            called=self._called or bool(reached),
            seconds=time.monotonic() - started,
        )
        self._job.emit(self._tracer.added_to(end))
        self._foreign.report()
        if time.monotonic() > self._deadline:
            item.session.shouldfail = "The time for these tests is over."

    def pytest_runtest_makereport(self, call: Any) -> None:
        if call.excinfo:
            self._job.note_error(call.excinfo.value)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed and stand_in.makes_up_results() and self._has_launched():
            return  # Made-up values may be the cause. Its calls are still compared.
        if not report.passed and self._outcome != "failed":
            self._outcome, self._detail = report.outcome, _cause(report)

    def finish(self, code: int) -> None:
        sys.settrace(None)
        job = self._job
        self._foreign.report()
        job.emit(
            DoneEvent(
                code=code,
                kernels=self._kernels.known() if self._kernels else [],
                left_out=dict(self._recorder.left_out) if self._recorder else {},
                lines=self._tracer.new_lines(),
                opened=sorted(self._tracer.ever_opened),
                executable={path: executable_lines(job, path) for path in self._task.changed_lines},
            )
        )


def _is_benchmark(item: Any) -> bool:
    has_fixture = "benchmark" in getattr(item, "fixturenames", ())
    return has_fixture or bool(item.get_closest_marker("benchmark"))


def _cause(report: Any) -> str:
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2])[:_LONGEST_MESSAGE]
    lines = report.longreprtext.splitlines()
    errors = [line[1:].strip() for line in lines if line.startswith("E ")]
    crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
    return str((crash.splitlines() or errors or lines[-1:] or [""])[0])[:_LONGEST_MESSAGE]


def main(job: ProbeJob, task: RunTests) -> None:
    plugin = _Plugin(job, task)
    flags = [f"--rootdir={job.root}", "--continue-on-collection-errors", "--maxfail=0"]
    flags += ["-o", f"cache_dir={job.settings.scratch}"]
    files = [os.path.join(job.root, path) for path in task.files]
    plugin.finish(int(pytest.main([*flags, *files], plugins=[plugin])))

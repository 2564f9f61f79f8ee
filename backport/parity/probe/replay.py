"""Replays cases. A case is *expected* from the commit that recorded it: the source or the target.

Each mode is a method of `_Replayer`, which returns how one case ended.

New memory is filled with one byte in three runs and another in the fourth; on the CPU this needs
glibc. So elements that the source never writes are ignored, and those that only the backport leaves
unwritten fail. A call that differs is run again on inputs moved by their last bit: a difference no
larger than that causes is rounding, as from another order of summation.
"""

from __future__ import annotations

import functools
import gc
import importlib
import os
import signal
import sys
import time
import warnings
from dataclasses import replace
from typing import Any, Callable, Dict

import torch

from . import draws, example, stand_in
from .compare import Comparer, Mismatch, as_expected, has_values, have_similar_values
from .device_faults import exit_after_a_fault
from .execute import UNSUPPORTED, Executor, requiring_gradients
from .imports import ForeignCode
from .job import ProbeJob
from .outcome import has_raised, same
from .protocol import (
    Call,
    DoneEvent,
    EndEvent,
    Mode,
    Option,
    ReplayCalls,
    ReplayCase,
    StartEvent,
    TotalEvent,
)
from .relations import peer_mismatches, relate
from .schedule import Schedule
from .smaller import QUICK, SLOWEST_VARIED, SmallerCalls, cost_on_stand_in
from .tracer import Tracer
from .values import dump, load
from .variations import entries, options_of, simpler_steps

Fields = Dict[str, Any]

# Bytes for new memory. As floats of any width they are far from zero, of either sign, and not NaN.
_FILL, _OTHER_FILL = 0x7B, 0xC9
_REPEATS = 3
_SLACK_BETWEEN_IMPLEMENTATIONS = 10
_LARGEST_SEARCHED_RESULT = 2**22
_TIMED_RUNS, _MOST_TIMED_SECONDS = 5, 2
# Launches from several threads have no order, and their record takes memory.
_NOT_ON_A_STAND_IN = ("concurrent", "memory")
_STOPPED = {"error": "stopped", "message": "", "kernels": [], "leaves": {}}


class _Replayer:
    def __init__(self, job: ProbeJob, task: ReplayCalls) -> None:
        self._job, self._task = job, task
        self._executor = Executor(job, task)
        self._warm: set[str] = set()
        self._smaller = SmallerCalls(self._executor)
        self._exact = Comparer(task.tolerances)
        self._loose = Comparer(task.tolerances, _SLACK_BETWEEN_IMPLEMENTATIONS)
        self.modes: dict[Mode, Callable[[ReplayCase], EndEvent]] = {
            "expect": self.expect,
            "compare": self.compare,
            "observe": self.observe,
            "relate": self.relate,
            "recheck": self.recheck,
            "trace": self.trace,
            "time": self.time,
            "simplify": self.simplify,
            "show": self.show,
            "test": self.test,
        }

    def prepare(self, call: Call) -> None:
        """Import what a call needs, so that a slow import does not count against its time limit."""
        try:
            self._executor.find(call)
        except Exception as error:
            print(f"{call.name} cannot be called: {error}")

    def warm_up(self, case: ReplayCase) -> None:
        """Make a function's recorded call once, since a first call may load much."""
        if case.function not in self._warm and self._task.mode != "relate":
            self._warm.add(case.function)
            self._runner(case, case.call.kind != "extension")(steps=[])

    def _path(self, side: str, case: ReplayCase) -> str:
        is_expected = side == case.origin and not case.is_shrunk
        folder = self._task.folders.expected[side] if is_expected else self._task.folders.outcomes
        return os.path.join(folder, f"{side}-{case.id}.pt")

    def _save(self, case: ReplayCase, outcome: Fields) -> None:
        self._job.store(self._path(self._task.side, case), dump(outcome))

    def _load(self, side: str, case: ReplayCase) -> Fields:
        return dict(load(self._job.read(self._path(side, case))))

    def _runner(self, case: ReplayCase, gradients: bool) -> Callable[..., Fields]:
        return functools.partial(self._executor.run, case, fill=_FILL, with_gradients=gradients)

    def expect(self, case: ReplayCase) -> EndEvent:
        """Learn what a case gives and how much that varies, if this commit accepts it."""
        steps, table = case.steps, entries(case.steps)
        started = time.monotonic()  # With the first run, which may load a library.
        gradients = bool(steps) and case.call.kind != "extension"
        gradients = gradients and all(entry.adds_gradients for entry in table)
        first = self._runner(case, gradients)()
        if gradients and steps != [["gradients"]] and has_raised(first):
            gradients = False
            first = self._runner(case, gradients)()
        run, cost = self._runner(case, gradients), cost_on_stand_in(first)
        smaller = self._smaller.form_of(case, run) if cost > QUICK and not steps else None
        if first["error"] in ("missing", UNSUPPORTED) or (steps and _is_refusal(first, case)):
            return EndEvent(case.id, "rejected", first["message"], smaller=smaller)
        # A stand-in is slow, and gives the same result each time.
        quickly = case.is_searched or cost > 0
        expected = {**self._learn(run, first, quickly=quickly), "gradients": gradients}
        seconds = time.monotonic() - started
        if any(entry.is_layout for entry in table):
            # A commit that ignores strides does not accept them, even if it raises nothing.
            plain = run(steps=[step for step, e in zip(steps, table) if not e.is_layout])
            if self._loose.differences(expected, plain, results_only=True):
                return EndEvent(case.id, "rejected")
        if any(entry.is_cast for entry in table):
            # Nor does one accept a dtype whose bytes it reads as those of another.
            plain = run(
                steps=[[*step, True] if e.is_cast else step for step, e in zip(steps, table)]
            )
            if not have_similar_values(expected, plain):
                return EndEvent(case.id, "rejected")
        # Nor a call for which it reads or leaves garbage where it did not before.
        garbage = sorted({*expected["unwritten"], *expected["unstable"]})
        if case.is_searched and not set(garbage) <= set(case.garbage):
            return EndEvent(case.id, "rejected")
        self._save(case, expected)
        is_varied = case.is_varied and not smaller and cost <= SLOWEST_VARIED
        return EndEvent(
            id=case.id,
            outcome="accepted",
            seconds=seconds,
            call_seconds=expected.get("seconds", 0),
            kernels=expected["kernels"],
            has_values=has_values(expected),
            unstable=expected["unstable"],
            garbage=garbage,
            dtypes=_float_dtypes(expected),
            passed=expected.get("passed", {}),
            detail=expected["message"],
            doubts=sorted((expected.get("launches") or {}).get("doubts", ())),
            options=self._options(case) if is_varied else [],
            smaller=smaller,
        )

    def _learn(self, run: Callable[..., Fields], first: Fields, *, quickly: bool) -> Fields:
        refilled = run(fill=_OTHER_FILL)
        is_exact = all(same(v, refilled["leaves"].get(path)) for path, v in first["leaves"].items())
        repeats = [first, *(run() for _ in range(0 if quickly and is_exact else _REPEATS - 1))]
        if stand_in.is_emulator():
            repeats.append(run(reverse_threads=True))
        learned = self._exact.learn(repeats, refilled)
        learned["seconds"] = min(each.get("seconds", 0) for each in (*repeats, refilled))
        learned["effects"] = sorted({e for r in (*repeats, refilled) for e in r.get("effects", ())})
        passed = first.get("passed", {})
        if any(each.get("passed", {}) != passed for each in repeats):
            learned["passed"] = dict.fromkeys(passed, "")
        return learned

    def _options(self, case: ReplayCase) -> list[Option]:
        subject = self._executor.subject(case, [])
        literals = self._task.options.literals.get(
            case.call.module, self._task.options.literals[""]
        )
        subject.numbers, subject.words = literals.numbers, literals.words
        subject.devices = self._job.settings.devices
        options = options_of(subject, of_release=case.origin == "target")
        left_out = _NOT_ON_A_STAND_IN if stand_in.name() else ()
        return [each for each in options if each.steps[0][0] not in left_out]

    def compare(self, case: ReplayCase, *, keep: bool = False) -> EndEvent:
        """Compare with what is expected, and with the CPU or a reference. Keep what differs."""
        expected = self._load(case.origin, case)
        run = self._runner(case, expected["gradients"])
        got, kernels = self._executor.kernels_of(case, run)
        peer, against_peer = self._against_peer(case, run, expected, got)
        found = self._exact.differences(expected, got) + against_peer
        if not found and stand_in.is_emulator():
            reversed_ = run(reverse_threads=True)
            for each in (found := self._exact.differences(expected, reversed_)):
                got, each.text = reversed_, f"with its threads in another order, {each.text}"
        if got["error"] == UNSUPPORTED:
            found = [Mismatch("error", got["message"], may_compute_the_same=True)]
        if found or keep:
            got["against_peer"] = [vars(each) for each in against_peer]
            if found and expected.get("draws") and self._task.side == "backport":
                got["statistics"] = draws.statistics(lambda seed: run(seed=seed))
            self._save(case, got)
        return EndEvent(
            id=case.id,
            outcome="differs" if found else "agrees",
            detail=found[0].text if found else "",
            kernels=kernels,
            where=found[0].where if found else "",
            may_compute_the_same=bool(found) and found[0].may_compute_the_same,
            refused=bool(got["error"]),
            peer=peer,
            call_seconds=got.get("seconds", 0),
            passed=got.get("passed", {}),
        )

    def observe(self, case: ReplayCase) -> EndEvent:
        return self.compare(case, keep=True)

    @functools.cached_property
    def _tracer(self) -> Tracer:
        return Tracer(self._job, self._task.options.lines)

    def trace(self, case: ReplayCase) -> EndEvent:
        """Say which functions and lines a case runs."""
        run = self._runner(case, self._load(case.origin, case)["gradients"])
        self._tracer.forget()
        self._tracer.start()
        run()
        sys.settrace(None)
        return self._tracer.added_to(EndEvent(case.id, "traced"))

    def _against_peer(
        self, case: ReplayCase, run: Callable[..., Fields], expected: Fields, got: Fields
    ) -> tuple[str, list[Mismatch]]:
        if got["error"] or not case.has_peer:
            return "", []
        peer, reference = "the CPU", None
        if case.reference:
            module, _, name = case.reference.partition(":")
            peer = f"the reference {case.reference}"
            try:
                reference = getattr(importlib.import_module(module), name)
            except Exception as error:
                print(f"{peer} cannot be imported: {error}")
                return "", []
        other = run(steps=[*case.steps, ["device", "cpu"]], instead=reference)
        # A device draws other numbers than the CPU from one seed.
        if other["error"] or (case.device != "cpu" and (other["draws"] or got["draws"])):
            return "", []
        found = self._loose.differences(as_expected(other, expected), got, results_only=True)
        for difference in found:
            difference.where = f"peer {difference.where}"
            difference.text = f"against {peer}, {difference.text}"
        return peer, found

    def relate(self, case: ReplayCase) -> EndEvent:
        """Say how the stored outcomes of the four commits relate. It calls nothing."""
        outcomes = dict.fromkeys(case.stopped_on, _STOPPED)
        for side in ("source-parent", "source", "target", "backport"):
            if side not in outcomes and os.path.exists(self._path(side, case)):
                outcomes[side] = self._load(side, case)
        for side, twin in self._task.options.twins.items():
            outcomes.update({side: outcomes[twin]} if twin in outcomes else {})
        facts = relate(self._exact, outcomes[case.origin], outcomes)
        return EndEvent(id=case.id, outcome="related", facts=facts)

    def _backports(self, case: ReplayCase) -> Fields:
        return _STOPPED if "backport" in case.stopped_on else self._load("backport", case)

    def recheck(self, case: ReplayCase) -> EndEvent:
        """In a new process, see whether chance, garbage or rounding explains a difference."""
        expected, got = self._load(case.origin, case), self._backports(case)
        run = self._runner(case, expected["gradients"])
        again = {**self._learn(run, run(), quickly=False), "gradients": expected["gradients"]}
        is_stable = set(again["unstable"]) <= set(expected["unstable"])
        if case.steps and (not is_stable or self._exact.differences(expected, again)):
            return EndEvent(id=case.id, outcome="unreliable")
        if peer_mismatches(got):
            return EndEvent(id=case.id, outcome="confirmed")
        floats = self._executor.subject(case, case.steps).floats().values()
        nudges = ([*case.steps, *[["nudge"]] * count] for count in (1, 2, 3))
        nearby = [again, *(run(steps=steps) for steps in nudges)]
        expected = self._exact.with_rounding(expected, nearby, [t.detach().cpu() for t in floats])
        if not self._exact.differences(expected, got):
            return EndEvent(id=case.id, outcome="rounding")
        if "statistics" in got and not got["error"]:
            own = draws.statistics(lambda seed: run(seed=seed))
            if draws.are_alike(own, got["statistics"]):
                return EndEvent(id=case.id, outcome="other-draws")
        return EndEvent(id=case.id, outcome="confirmed")

    def time(self, case: ReplayCase) -> EndEvent:
        """Measure the least processor time of some runs on one thread, which load barely moves."""
        run = self._runner(case, self._load(case.origin, case)["gradients"])
        torch.set_num_threads(1)
        seconds: list[float] = []
        while len(seconds) < 2 or (
            len(seconds) < _TIMED_RUNS and sum(seconds) < _MOST_TIMED_SECONDS
        ):
            if (got := run())["error"]:
                return EndEvent(case.id, "rejected")
            seconds.append(got["seconds"])
        return EndEvent(id=case.id, outcome="timed", call_seconds=min(seconds))

    def simplify(self, case: ReplayCase) -> EndEvent:
        """List the steps that may make a case simpler."""
        # The statistics of a smaller call would be too weak to tell a fault from other draws.
        is_random = self._load(case.origin, case).get("draws")
        steps = [] if is_random else simpler_steps(self._executor.subject(case, case.steps))
        return EndEvent(
            id=case.id, outcome="listed", options=[Option([list(step)]) for step in steps]
        )

    def show(self, case: ReplayCase) -> EndEvent:
        """Write a case that differs as an example, and as a test that passes here."""
        expected = self._load(case.origin, case)
        subject = self._executor.subject(case, case.steps)
        found = self._exact.differences(expected, self._backports(case))
        if expected["gradients"] and found and _needs_gradients(found[0], case):
            subject.inputs = requiring_gradients(subject.inputs)

        def test_for(module: str) -> str:
            written = example.Example(subject, case.steps, module)
            return written.as_test(case.title, written.check(self._exact, expected, found[0]))

        text = example.Example(subject, case.steps, case.call.module).to_read()
        is_sound = found and (own := test_for(case.call.module)) and example.passes(own)
        test = test_for(case.backports_module) if is_sound else ""
        return EndEvent(id=case.id, outcome="shown", detail=text, test=test)

    def test(self, case: ReplayCase) -> EndEvent:
        return EndEvent(id=case.id, outcome="passed" if example.passes(case.test) else "failed")


def _needs_gradients(wrong: Mismatch, case: ReplayCase) -> bool:
    has_context = any(entry.context for entry in entries(case.steps))
    return has_context or not wrong.where.startswith(("result", "argument"))


def _is_refusal(outcome: Fields, case: ReplayCase) -> bool:
    """Whether a variation is of no use: it raises, damages or keeps memory, or gives too much."""
    if outcome["error"] or outcome["overruns"]:
        return True
    values = outcome["leaves"].values()
    if case.steps[-1] == ["memory"]:
        return any(value is True for value in values)
    size = sum(value.numel() for value in values if isinstance(value, torch.Tensor))
    return bool(case.is_searched and size > _LARGEST_SEARCHED_RESULT)


def _float_dtypes(outcome: Fields) -> list[str]:
    given = (v for path, v in outcome["leaves"].items() if path.startswith("argument"))
    floats = (v for v in given if torch.is_tensor(v) and v.is_floating_point() and v.dim())
    return sorted({str(value.dtype).replace("torch.", "") for value in floats})


def main(job: ProbeJob, task: ReplayCalls) -> None:
    warnings.simplefilter("ignore")
    replayer, schedule, foreign = _Replayer(job, task), Schedule(job, task), ForeignCode(job)
    if task.mode != "relate":
        for call in {case.recorded_id: case.call for case in task.cases}.values():
            replayer.prepare(call)
    foreign.report()
    gc.freeze()
    job.emit(TotalEvent(sum(case.id not in job.skip for case in task.cases)))
    for case in task.cases:
        if schedule.skips(case):
            continue
        if schedule.is_out_of_time(case):
            job.emit(EndEvent(case.id, "out-of-time"))
            continue
        job.emit(StartEvent(case.id, case.limit, case.cpu_limit))
        if case.cpu_limit:
            replayer.warm_up(case)
        started = time.process_time()
        # Unlike the supervisor's limit, this one does not depend on the machine's load.
        signal.setitimer(signal.ITIMER_PROF, case.cpu_limit)
        end = replayer.modes[task.mode](case)
        signal.setitimer(signal.ITIMER_PROF, 0)
        exit_after_a_fault([case.device])
        spent = time.process_time() - started
        job.emit(replace(end, cpu_seconds=spent))
        schedule.ended(case, end.outcome, spent)
        foreign.report()
    job.emit(DoneEvent())

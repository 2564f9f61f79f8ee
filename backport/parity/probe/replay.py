"""Replays cases in one of four modes.

expect: on the source, learn what each case gives and how much that varies.
compare: on the backport, compare with that, and with the CPU or a reference.
recall: on the source before the pick, learn the same for the cases that differed.
drift: on the target before the pick, see whether each difference was there already.
"""

from __future__ import annotations

import functools
import importlib
import os
import time
import warnings
from typing import Any

import torch

from .compare import Comparer, Mismatch, adds_nothing, has_values
from .execute import Executor
from .imports import foreign_code
from .job import ProbeJob
from .values import dump, load
from .variations import applies, is_layout

# Bytes for new memory. As floats of any width they are far from zero, of either sign, and not NaN.
_FILL, _OTHER_FILL = 0x7B, 0xC9
_REPEATS = 3
_REJECTED = {"outcome": "rejected"}
_SLACK_BETWEEN_IMPLEMENTATIONS = 10


class _Replayer:
    def __init__(self, job: ProbeJob) -> None:
        self._job = job
        self._executor = Executor(job)
        self._exact = Comparer(job["tolerances"])
        self._loose = Comparer(job["tolerances"], _SLACK_BETWEEN_IMPLEMENTATIONS)

    def prepare(self, case: dict[str, Any]) -> None:
        """Import what a case needs, so that a slow import does not count against its time limit."""
        try:
            self._executor.find(case["call"])
        except Exception as error:
            print(f"{case['call']['name']} cannot be called: {error}")

    def _path(self, folder: str, case: dict[str, Any]) -> str:
        return os.path.join(self._job[folder], f"{case['id']}.pt")

    def expect(self, case: dict[str, Any]) -> dict[str, Any]:
        variation = case["variation"]
        is_recorded = variation == "recorded"
        if not (is_recorded or self._applies(case)):
            return _REJECTED
        started = time.monotonic()  # With the first run, which may load a library.
        gradients = not is_recorded and case["call"]["kind"] != "extension"
        run = functools.partial(self._executor.run, case, fill=_FILL)
        first = run(gradients=gradients)
        if gradients and variation != "gradients" and _refuses_gradients(first):
            gradients = False
            first = run(gradients=False)
        if first["error"] == "missing" or (first["error"] and not is_recorded):
            return {**_REJECTED, "detail": first["message"]}
        expected = self._learn(case, first, gradients)
        seconds = time.monotonic() - started
        if is_layout(variation):
            # A source that ignores strides does not accept them, even if it raises nothing.
            plain = run(gradients=gradients, variation="recorded")
            if self._loose.differences(expected, plain, results_only=True):
                return _REJECTED
        # Nor does one accept a shape for which it reads or leaves garbage.
        if variation.startswith("resized-") and (expected["unwritten"] or expected["unstable"]):
            return _REJECTED
        self._job.store(self._path("expected", case), dump(expected))
        return {
            "outcome": "accepted",
            "seconds": seconds,
            "kernels": expected["kernels"],
            "has_values": has_values(expected),
            "unstable": expected["unstable"],
            "detail": expected["message"],
        }

    def recall(self, case: dict[str, Any]) -> dict[str, Any]:
        after = load(self._path("expected_after", case))
        first = self._executor.run(case, fill=_FILL, gradients=after["gradients"])
        if first["error"] and not (after["error"] or case["has_peer"]):
            return _REJECTED  # The pick made this call possible, so no difference in it is old.
        expected = self._learn(case, first, after["gradients"])
        self._job.store(self._path("expected", case), dump(expected))
        return {"outcome": "accepted"}

    def _applies(self, case: dict[str, Any]) -> bool:
        try:
            inputs = self._executor.recorded_inputs(case["call"])
            return applies(inputs, case["variation"], grad_enabled=case["call"]["grad"])
        except Exception:
            return False

    def _learn(
        self, case: dict[str, Any], first: dict[str, Any], gradients: bool
    ) -> dict[str, Any]:
        run = functools.partial(self._executor.run, case, gradients=gradients)
        repeats = [first, *(run(fill=_FILL) for _ in range(_REPEATS - 1))]
        return {**self._exact.learn(repeats, run(fill=_OTHER_FILL)), "gradients": gradients}

    def compare(self, case: dict[str, Any]) -> dict[str, Any]:
        expected = load(self._path("expected", case))
        found, peer = self._differences(case, expected)
        if not found:
            return {"outcome": "agrees", "peer": peer}
        self._job.store(self._path("differences", case), dump([vars(each) for each in found]))
        return {"outcome": "differs", "detail": found[0].text, "peer": peer}

    def drift(self, case: dict[str, Any]) -> dict[str, Any]:
        after = [Mismatch(**fields) for fields in load(self._path("differences", case))]
        before, _ = self._differences(case, load(self._path("expected", case)))
        return {"outcome": "drift" if adds_nothing(before, after) else "differs"}

    def _differences(
        self, case: dict[str, Any], expected: dict[str, Any]
    ) -> tuple[list[Mismatch], str]:
        """Return the differences from the source and from a peer, and the name of that peer."""
        run = functools.partial(self._executor.run, case, gradients=expected["gradients"])
        got = run(fill=_FILL)
        found = self._exact.differences(expected, got)
        if got["error"] or not case["has_peer"]:
            return found, ""
        peer, reference = "the CPU", None
        if case["reference"]:
            module, _, name = case["reference"].partition(":")
            peer = f"the reference {case['reference']}"
            try:
                reference = getattr(importlib.import_module(module), name)
            except Exception as error:
                print(f"{peer} cannot be imported: {error}")
                return found, ""
        other = run(fill=_FILL, on_cpu=True, instead=reference)
        if other["error"]:
            return found, ""
        variability = {key: expected[key] for key in ("noise", "unordered", "unstable")}
        masks = {
            path: mask
            for path, mask in expected["unwritten"].items()
            if getattr(other["leaves"].get(path), "shape", None) == mask.shape
        }
        other = {**other, **variability, "unwritten": masks}
        for difference in self._loose.differences(other, got, results_only=True):
            difference.where = f"peer {difference.where}"
            difference.text = f"against {peer}, {difference.text}"
            found.append(difference)
        return found, peer


def _refuses_gradients(outcome: dict[str, Any]) -> bool:
    return bool(outcome["error"]) or "backward" in outcome["leaves"]


def main(job: ProbeJob) -> None:
    warnings.simplefilter("ignore")
    replayer = _Replayer(job)
    cases = [case for case in job["cases"] if case["id"] not in job.skip]
    for case in cases:
        replayer.prepare(case)
    stopped_groups = {case["group"] for case in job["cases"] if case["id"] in job["stopped"]}
    for case in cases:
        # One crash fails an op. On the source, it only rules that kind of variation out.
        if case["group"] in stopped_groups:
            continue
        job.emit("start", id=case["id"], limit=case["limit"])
        job.emit("end", id=case["id"], **getattr(replayer, job["mode"])(case))
        if case["device"] != "cpu":
            # After a fault on the device, this raises, and the tool starts a new process.
            torch.zeros(1, device=case["device"]).cpu()
    job.emit("done", foreign=foreign_code(job))

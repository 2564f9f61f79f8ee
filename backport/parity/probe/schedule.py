"""Decides which cases are left out, from how earlier ones ended, in any process of one run."""

from __future__ import annotations

import time
from collections import Counter
from typing import Any

from .job import ProbeJob


class Schedule:
    def __init__(self, job: ProbeJob) -> None:
        self._job = job
        stopped = [case for case in job["cases"] if case["id"] in job["stopped"]]
        self._closed = {case["group"] for case in stopped}
        self._stops = Counter(case["function"] for case in stopped)
        self._hits: Counter[str] = Counter()
        self._started = time.process_time() - job["spent"]

    def skips(self, case: dict[str, Any]) -> bool:
        has_stopped = self._stops[case["function"]] >= self._job["most_stops"]
        return case["id"] in self._job.skip or case["group"] in self._closed or has_stopped

    def is_out_of_time(self, case: dict[str, Any]) -> bool:
        return (
            bool(case["cpu_limit"]) and time.process_time() - self._started > self._job["seconds"]
        )

    def ended(self, case: dict[str, Any], outcome: str, cpu_seconds: float) -> None:
        self._hits[case["group"]] += outcome == self._job["enough"]
        # The later cases of a group are mostly larger.
        is_slow = self._job["mode"] == "expect" and cpu_seconds > case["cpu_limit"] / 4 > 0
        if is_slow or self._hits[case["group"]] >= self._job["enough_count"]:
            self._closed.add(case["group"])

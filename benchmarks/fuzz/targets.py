"""What is fuzzed."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.fuzz import cpp, markers, reports, rules

Mutator = Callable[[bytes, random.Random, Callable[[bytes], bytes]], bytes]
"""Changes an input. It is given libFuzzer's own way to change bytes."""


@dataclass(frozen=True)
class Target:
    check: Callable[[bytes], None]
    """Raises any exception for a fault."""
    seeds: Callable[[], list[bytes]]
    longest: int = 400
    mutator: Mutator | None = None


TARGETS = {
    "cpp": Target(cpp.check, cpp.seeds),
    "markers": Target(markers.check, markers.seeds),
    "tables": Target(rules.check_tables, rules.table_seeds),
    "lists": Target(rules.check_lists, rules.list_seeds),
    "report": Target(reports.check_report, reports.report_seeds, 10_000, reports.mutate_json),
    "body": Target(reports.check_body, reports.body_seeds, 1500),
}

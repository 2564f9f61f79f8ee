"""The fuzzer's checks hold for its seeds, and it tells faults apart. Neither needs atheris."""

import random
import signal

import pytest

from benchmarks.fuzz.findings import Findings
from benchmarks.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_pass(name):
    seeds = TARGETS[name].seeds()
    assert seeds
    for seed in seeds:
        TARGETS[name].check(seed)


def test_each_fault_is_kept_once_with_its_shortest_input():
    def check(data):
        if b"b" in data:
            raise ValueError
        while len(data) > 10_000:
            pass

    earlier = signal.getsignal(signal.SIGPROF)
    findings = Findings(check)
    for data in (b"a", b"bbb", b"b", b"bb"):
        findings.try_input(data)
    assert list(findings.faults.values()) == [(b"b", b"", b"")]
    findings.try_growth(b"a", random.Random(0))
    signal.signal(signal.SIGPROF, earlier)
    assert list(findings.faults)[-1].startswith("TooSlow in check")

"""One target under atheris, in a process of its own: TARGET CORPUS SECONDS SEED."""

import os
import random
import sys
from pathlib import Path

import atheris

from benchmarks.fuzz.findings import Findings

_MOST_BYTES_ADDED = 40


def fuzz(name: str, corpus: Path, seconds: float, seed: int) -> None:
    with atheris.instrument_imports(include=["backport"]):
        from benchmarks.fuzz.targets import TARGETS
    target = TARGETS[name]
    for number, content in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(content)
    findings = Findings(target.check)

    def try_input(data: bytes) -> None:
        findings.try_input(data)
        if findings.seconds > seconds:
            findings.show(name, "guided")
            os._exit(bool(findings.faults))  # libFuzzer never returns.

    def mutate_bytes(data: bytes) -> bytes:
        return bytes(atheris.Mutate(data, len(data) + _MOST_BYTES_ADDED))

    def mutate(data: bytes, longest: int, seed: int) -> bytes:
        assert target.mutator
        return target.mutator(data, random.Random(seed), mutate_bytes)[:longest]

    # To libFuzzer, the seed 0 means any.
    options = [f"-max_len={target.longest}", f"-seed={seed + 1}", f"-artifact_prefix={corpus}/"]
    own = {"custom_mutator": mutate} if target.mutator else {}
    atheris.Setup([name, str(corpus), *options], try_input, **own)
    atheris.Fuzz()


if __name__ == "__main__":
    fuzz(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]))

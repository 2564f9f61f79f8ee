"""A running command. With `--verbose`, its stderr tells how far it has come."""

import json
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from typing import Any

from benchmarks.kills.site import Site

_SECONDS_TO_END = 600


class Run:
    def __init__(self, site: Site, args: tuple[str, ...], env: Mapping[str, str] = {}) -> None:
        self._out = tempfile.TemporaryFile()  # noqa: SIM115
        self.said: list[str] = []
        # A shell starts background jobs with Ctrl-C ignored, and only a handler is not inherited.
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
            signal.signal(signal.SIGINT, lambda *_: None)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "backport", "--verbose", *args, "--json"],
            cwd=site.clone,
            env={**site.env, **env},
            stdin=subprocess.DEVNULL,
            stdout=self._out,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def reach(self, boundary: str) -> None:
        assert self.process.stderr
        while line := self.process.stderr.readline():
            self.said.append(line)
            if boundary_of(line) == boundary:
                return

    def end(self) -> int:
        self.reach("")
        code = self.process.wait(_SECONDS_TO_END)
        with self._out, self.process:
            self._out.seek(0)
            self.output = self._out.read()
        return code

    @property
    def targets(self) -> list[dict[str, Any]]:
        return list(json.loads(self.output or "{}").get("targets", ()))

    @property
    def result(self) -> object:
        targets = [
            (
                *map(target.get, ("status", "mergeable", "tree", "stages")),
                [(row["op"], row["device"], row["result"]) for row in target["ops"]],
            )
            for target in self.targets
        ]
        synced = [row["outcome"] for row in json.loads(self.output or "{}").get("commits", ())]
        return self.process.returncode, targets, synced

    def __str__(self) -> str:
        said = "".join(line for line in self.said if not line.startswith("+ "))[-600:]
        why = [target["error"] or target["reasons"] for target in self.targets]
        return f"{self.result} {why or self.output!r} {said}"


def boundary_of(line: str) -> str | None:
    """A step's title, or the name of a git command. Each stage starts with one of its own."""
    if line.endswith(" ...\n"):
        return line.removesuffix(" ...\n")
    if line.startswith("+ git "):
        return next(
            f"git {w}" for w in line.split()[2:] if w.replace("-", "").isalpha() and w[0] != "-"
        )
    return None

"""Everything that one session saw."""

from dataclasses import dataclass, field
from functools import cached_property

from backport.build.builder import SIDE_NAMES
from backport.model import Build, TestResult
from backport.parity.absent import Compiled
from backport.parity.blame import Blame
from backport.parity.cases import ReplayCase, is_internal, wrapped_kernels
from backport.parity.examples import Example
from backport.parity.journal import EndEvent, Journal
from backport.parity.recording import Recording


@dataclass
class Observed:
    builds: list[Build] = field(default_factory=list)
    source: Recording | None = None
    release: Recording | None = None
    tests: Journal = field(default_factory=Journal)
    cases: list[ReplayCase] = field(default_factory=list)
    """The cases that the source or the release branch accepted, and that the backport must take."""
    replayed: Journal = field(default_factory=Journal)
    blame: dict[str, Blame] = field(default_factory=dict)
    examples: dict[str, Example] = field(default_factory=dict)
    test_results: list[TestResult] = field(default_factory=list)
    compiled: dict[str, Compiled] = field(default_factory=dict)
    unreached: dict[str, str] = field(default_factory=dict)
    """For each file with changed native code that never ran, what that code is."""
    cause: str | None = None

    def expected(self, case: ReplayCase) -> EndEvent:
        recording = self.source if case.origin == "source" else self.release
        assert recording
        return recording.expected.ends[case.id]

    def agrees(self, case: ReplayCase) -> bool:
        return self.replayed.outcome(case.id) == "agrees" or self.blame.get(case.id) == "rounding"

    def is_internal(self, case: ReplayCase) -> bool:
        return is_internal(case, self._wrapped)

    @cached_property
    def _wrapped(self) -> set[str]:
        return wrapped_kernels(self.source.cases, self.source.expected) if self.source else set()

    def why_nothing_ran(self) -> str | None:
        if self.cause or not self.source:
            return self.cause
        if self.source.error:
            return self.source.error
        if error := self.tests.error or self.replayed.error:
            return f"on the backport, {error}"
        # An extension that is built on first use leaves none behind, but does have kernels.
        journals = {"source": self.source.tests, "backport": self.tests}
        for build in self.builds:
            journal = journals.get(build.side)
            if journal and build.result == "no-extension" and not journal.done.kernels:
                return f"for {SIDE_NAMES[build.side]}, {build.detail}"
        failed = [end for end in self.source.tests.ends.values() if end.outcome != "skipped"]
        if failed and not self.source.accepted and all(end.outcome != "passed" for end in failed):
            return f"on the source commit, {failed[0].id} fails: {failed[0].detail}"
        return None

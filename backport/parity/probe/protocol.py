"""All that backport and the probe say to each other. Both import this file.

A job goes to the probe as a pickle, since the probe has no library that reads types from JSON.
Events come back as lines of JSON, which backport checks: the project's code can write there too.
"""

from __future__ import annotations

import json
import math
import pickle
from dataclasses import asdict, dataclass, field
from typing import Any, BinaryIO, Literal, Union

Origin = Literal["source", "target"]
Mode = Literal[
    "expect", "compare", "observe", "relate", "recheck", "trace", "time", "simplify", "show", "test"
]
"""What to do with each case. Each is a method in replay.py."""
Outcome = Literal[
    "passed",
    "failed",
    "skipped",
    "stopped",
    "out-of-time",
    "accepted",
    "rejected",
    "agrees",
    "differs",
    "related",
    "confirmed",
    "unreliable",
    "rounding",
    "other-draws",
    "traced",
    "timed",
    "listed",
    "shown",
]

# By this exit code and the start of the last line of output, supervisor.py knows a failed write.
CANNOT_WRITE = 74
CANNOT_WRITE_MARK = "backport could not write"


@dataclass(frozen=True)
class Signature:
    names: list[str] = field(default_factory=list)
    """Of the positional parameters."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """The plain default values that the call used."""


@dataclass(frozen=True)
class Call:
    """A recorded call."""

    id: str
    kind: str
    module: str
    name: str
    device: str
    test: str
    size: int
    positional: int
    """How many arguments it gave by position."""
    signature: Signature
    constructor: Signature
    grad: bool
    via: list[str]
    over: str
    """The size limit that kept it from being stored, if one did."""
    is_cut_down: bool = False
    """No test made it: it is a smaller form of a call that is slow on a stand-in."""

    @property
    def function(self) -> str:
        return f"{self.module}:{self.name}@{self.device}"

    @property
    def is_kernel(self) -> bool:
        return self.kind in ("op", "extension")


@dataclass(frozen=True)
class Option:
    """A variation that a call allows. probe/variations.py has their table."""

    steps: list[list[Any]]
    description: str = ""
    rank: int = 0
    """Lower is more telling. The basic variations have -1."""
    suits_a_peer: bool = False
    grows: bool = False
    is_plain: bool = True
    """It calls the function once, in the usual way."""
    is_extreme: bool = False
    """It has ties, no elements, or values at the ends of their type's range."""


@dataclass(frozen=True)
class ReplayCase:
    """A recorded call, or one variation of it."""

    id: str
    call: Call
    origin: Origin
    """The commit whose tests made the call, and whose result is expected."""
    device: str
    limit: float
    group: str
    """After a crash or a hang, the rest of its group is left out."""
    steps: list[list[Any]] = field(default_factory=list)
    description: str = ""
    cpu_limit: float = 0
    is_varied: bool = False
    """It is a recorded call that gets variations."""
    is_searched: bool = False
    """It is one of the variations that the budget pays for."""
    is_shrunk: bool = False
    grows: bool = False
    is_plain: bool = True
    is_extreme: bool = False
    garbage: list[str] = field(default_factory=list)
    """The values that the recorded call leaves unwritten, or that vary from run to run."""
    suits_a_peer: bool = True
    has_peer: bool = False
    """It is also compared with another implementation: the CPU's, or a reference."""
    reference: str | None = None
    stopped_on: list[str] = field(default_factory=list)
    """The commits on which it crashed or hung."""
    title: str = ""
    backports_module: str = ""
    test: str = ""
    """A generated test, whose first line is `title`, and which imports `backports_module`."""

    @property
    def recorded_id(self) -> str:
        return f"{self.origin}-{self.call.id}"

    @property
    def function(self) -> str:
        return f"{self.origin} {self.call.function}"

    @property
    def name(self) -> str:
        return f"{self.call.name.removesuffix('.default')} {self.description}".rstrip()

    def __str__(self) -> str:
        where = " on the release branch" if self.origin == "target" else ""
        return f"{self.name}, from {self.call.test or 'import'}{where}"


@dataclass(frozen=True)
class Literals:
    """Values in the code, which variations try."""

    numbers: list[float]
    """Those of the lines that differ or changed come first."""
    words: list[str]
    """Strings, in the order of the code."""


@dataclass(frozen=True)
class RunTests:
    files: list[str]
    only: list[str] | None
    selected: list[str]
    deselected: list[str]
    seed: int
    recording: str | None
    """The folder for the calls that the tests make, if they are to be recorded."""
    watch: list[str]
    """The files whose public calls are recorded."""
    likely: list[str]
    """The test files whose kernel calls are all recorded. Others must first call watched code."""
    narrowed: dict[str, list[str]]
    """For a file of which only some tests run, their names."""
    changed_lines: dict[str, list[int]]
    data_files: list[str]
    """The changed files that are no code. One that an import reads counts for every test."""
    seconds: float = math.inf
    """No test starts after this time."""
    runs_the_rest: bool = False
    """In the `narrowed` files, only the tests that are not named run."""
    full_exit: bool = True


@dataclass(frozen=True)
class ImportPackages:
    """Import the project's packages, as a user would, and say which of its files that loads."""

    full_exit: bool = False


@dataclass(frozen=True)
class ListPackage:
    """List the files that the project's build backend would put into a wheel."""

    backend: str
    backend_path: list[str]
    settings: dict[str, str]
    full_exit: bool = False


@dataclass(frozen=True)
class ReplayOptions:
    """The settings that only some modes need."""

    full_exit: bool = False
    """Line counts are written on exit, and a corrupted heap often shows only then."""
    most_stops: float = math.inf
    """After this many crashes or hangs of a function, its other cases are left out."""
    seconds: float = math.inf
    """The processor time for all the cases that have a `cpu_limit`."""
    most_confirmed: float = math.inf
    """After this many confirmed cases of a group, its others are left out."""
    twins: dict[str, str] = field(default_factory=dict)
    """For a commit that was not run, the one with the same code."""
    literals: dict[str, Literals] = field(default_factory=dict)
    """By module. The key `""` is for any other."""
    lines: dict[str, list[int]] = field(default_factory=dict)
    """The lines to trace, by path."""


@dataclass(frozen=True)
class ReplayFolders:
    calls: dict[Origin, str]
    expected: dict[str, str]
    outcomes: str


@dataclass(frozen=True)
class ReplayCalls:
    mode: Mode
    side: str
    cases: list[ReplayCase]
    moved: dict[str, str]
    """The module that has a function, or another module's code, on this side."""
    tolerances: dict[str, tuple[float, float]]
    folders: ReplayFolders
    options: ReplayOptions

    @property
    def full_exit(self) -> bool:
        return self.options.full_exit


Task = Union[RunTests, ReplayCalls, ImportPackages, ListPackage]


@dataclass(frozen=True)
class Job:
    task: Task
    root: str
    roots: list[str]
    """The folders of `root` that packages are imported from."""
    packages: list[str]
    namespaces: list[str]
    devices: list[str]
    has_torch: bool
    checkout: str | None
    """The user's own checkout, from which nothing may be imported."""
    server: str | None
    journal: str
    kernel_file: str
    scratch: str
    stand_in: str | None = None
    """The module that stands in for a device."""
    # After a crash, these say what the earlier processes have done.
    skip: list[str] = field(default_factory=list)
    stopped: list[str] = field(default_factory=list)
    spent: float = 0
    recorded_size: int = 0


@dataclass(frozen=True)
class StartEvent:
    id: str
    limit: float | None = None
    cpu_limit: float = 0


@dataclass(frozen=True)
class EndEvent:
    """How one test or one replayed case ended. `stopped` means a crash or a limit."""

    id: str
    outcome: Outcome
    detail: str = ""
    kernels: list[str] = field(default_factory=list)
    called: bool = False
    lines: dict[str, list[int]] = field(default_factory=dict)
    """The traced lines that ran here for the first time."""
    entered: dict[str, list[int]] = field(default_factory=dict)
    """The project's Python functions that ran, each by its first line."""
    opened: list[str] = field(default_factory=list)
    """The project's other files that were opened."""
    seconds: float = 0
    cpu_seconds: float = 0
    call_seconds: float = 0
    """The processor time of one call."""
    has_values: bool = False
    unstable: list[str] = field(default_factory=list)
    garbage: list[str] = field(default_factory=list)
    dtypes: list[str] = field(default_factory=list)
    passed: dict[str, str] = field(default_factory=dict)
    """A digest of what each kernel was passed. Empty if that varies from run to run."""
    where: str = ""
    refused: bool = False
    peer: str = ""
    on_stand_in: bool = False
    """The test used a stand-in, so that it passed shows nothing."""
    may_compute_the_same: bool = False
    """Only the launches differ, and in a way that a device may not mind."""
    doubts: list[str] = field(default_factory=list)
    """Why it shows too little that this call agrees on a stand-in."""
    options: list[Option] = field(default_factory=list)
    smaller: Call | None = None
    """A newly recorded form of a call that is slow on a stand-in."""
    facts: list[str] = field(default_factory=list)
    test: str = ""
    timed_out: bool = False
    out_of_memory: bool = False

    @property
    def can_be_compared(self) -> bool:
        """Whether a call gives values or an error, and nothing that varies from run to run."""
        return not self.unstable and bool(self.has_values or self.detail)


@dataclass(frozen=True)
class TotalEvent:
    """How many more tests or cases this process has to run."""

    count: int


@dataclass(frozen=True)
class BuildEvent:
    running: bool


@dataclass(frozen=True)
class ForeignEvent:
    path: str


@dataclass(frozen=True)
class DoneEvent:
    code: int = 0
    kernels: list[str] = field(default_factory=list)
    left_out: dict[str, int] = field(default_factory=dict)
    lines: dict[str, list[int]] = field(default_factory=dict)
    executable: dict[str, list[int]] = field(default_factory=dict)
    opened: list[str] = field(default_factory=list)
    """The files that were opened. For `ImportPackages` and `ListPackage`, their answer."""


Event = Union[Call, StartEvent, EndEvent, TotalEvent, BuildEvent, ForeignEvent, DoneEvent]


def write_job(job: Job, file: BinaryIO) -> None:
    pickle.dump(job, file, protocol=4)


def read_job(file: BinaryIO) -> Job:
    job = _JobReader(file).load()
    assert isinstance(job, Job)
    return job


class _JobReader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return globals()[name]  # The probe knows this module by another name.


def line_of(event: Event) -> bytes:
    return json.dumps([type(event).__name__, asdict(event)]).encode() + b"\n"

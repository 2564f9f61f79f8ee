"""`[build]` and `[parity]`: how a backport is built and tested."""

from typing import Annotated

from msgspec import Meta

from backport.config.section import Section

Seconds = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]


class BuildConfig(Section, frozen=True):
    command: str | None = None
    env: dict[str, str] = {}
    timeout: Seconds = 4 * 3600.0
    device_flags: dict[str, list[str]] = {}
    """More compiler flags for a device's sources, where the device is absent."""


class Tolerance(Section, frozen=True):
    rtol: NonNegative
    atol: NonNegative


class ParityConfig(Section, frozen=True):
    tests: list[str] = []
    """Glob patterns of test files that always run."""
    timeout: Seconds = 600.0
    """For one test or one call."""
    tolerance: dict[str, Tolerance] = {}
    require_devices: list[str] = []
    accept_identical: bool = False
    """A device need not run if its code, and the op's Python, are the same as the source's."""
    references: dict[str, str] = {}
    """For an op's name, the `module:function` that computes the same on the CPU."""
    coverage_floor: Annotated[float, Meta(ge=0, le=100)] | None = None
    cpp_coverage: bool = True
    """Count which changed native lines run. A changed function that never ran has not passed."""
    budget: Annotated[int, Meta(ge=0, le=100_000)] = 600
    """How many variations are tried beyond the basic ones."""

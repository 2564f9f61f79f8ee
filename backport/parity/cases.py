"""Chooses the variations of each recorded call. probe/variations.py has their table."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from backport.parity.supervisor import Call, Journal

VARIED_CALLS_PER_FUNCTION = 6
LARGEST_VARIED_CALL = 4 * 2**20
LARGEST_RESIZED_CALL = 256 * 2**10
_RESIZED_DIMENSIONS = 6
_FACTOR = 3
# A dimension up to this size is often the width of a record, such as a box, and must not shrink.
_WIDEST_RECORD = 16


class ReplayCase(msgspec.Struct):
    """A recorded call, or one variation of it."""

    id: str
    call: Call
    variation: str
    """`recorded`, a key of the probe's `VARIATIONS`, `to-DEVICE`, or `resized-OLD-NEW`."""
    device: str
    limit: float
    group: str
    """After a crash or a hang, the rest of its group is left out."""
    description: str = ""
    has_peer: bool = False
    """It is also compared with another implementation: the CPU's, or a reference."""
    reference: str | None = None

    @property
    def is_resized(self) -> bool:
        return self.variation.startswith("resized-")

    @property
    def suits_a_peer(self) -> bool:
        """False for half precision and new shapes, where implementations may well differ."""
        return not (self.is_resized or self.variation.endswith("float16"))

    def __str__(self) -> str:
        name = f"{self.call.name.removesuffix('.default')} {self.description}".rstrip()
        return f"{name}, from {self.call.test or 'import'}"


def cases_of(tests: Journal, devices: list[str], limit: float) -> list[ReplayCase]:
    """List the cases to replay, recorded calls first: a variation may corrupt memory."""
    cases = []
    varied: Counter[str] = Counter()
    for call in {call.id: call for call in tests.calls}.values():
        variations = {"recorded": ""}
        if call.size <= LARGEST_VARIED_CALL and varied[call.function] < VARIED_CALLS_PER_FUNCTION:
            varied[call.function] += 1
            variations |= tests.done.variations
            variations.update(_other_devices_and_sizes(call, devices))
        for variation, description in variations.items():
            device = variation.removeprefix("to-") if variation[:3] == "to-" else call.device
            # One recorded call may crash the source without the others doing so.
            kind = "resized" if variation.startswith("resized-") else variation
            group = call.id if variation == "recorded" else f"{call.function} {kind}"
            if device in devices:
                name = f"{call.id}-{variation}"
                cases.append(ReplayCase(name, call, variation, device, limit, group, description))
    return sorted(cases, key=lambda case: (case.variation != "recorded", case.is_resized))


def _other_devices_and_sizes(call: Call, devices: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and description of each variation that depends on the machine or the call."""
    # An extension function is often written for one device and for outputs that its wrapper
    # allocates, and checks neither.
    if call.kind == "extension":
        return
    yield from ((f"to-{device}", f"on {device}") for device in devices if device != call.device)
    if call.size > LARGEST_RESIZED_CALL:
        return
    for old in call.dimensions[:_RESIZED_DIMENSIONS]:
        sizes = [old * _FACTOR, old // _FACTOR] if old > _WIDEST_RECORD else [old * _FACTOR]
        for new in sizes:
            yield f"resized-{old}-{new}", f"with each dimension of {old} made {new}"

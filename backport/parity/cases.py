"""Which variations of the recorded calls are replayed. probe/variations.py makes them."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from backport.parity.supervisor import Call

VARIED_CALLS_PER_FUNCTION = 6
LARGEST_VARIED_CALL = 4 * 2**20
LARGEST_RESIZED_CALL = 256 * 2**10
_RESIZED_DIMENSIONS = 6
_FACTOR = 3
# A dimension up to this size is often the width of a record, such as a box, and must not shrink.
_WIDEST_RECORD = 16
_VARIATIONS = {
    "gradients": "with gradients",
    "values": "with other values",
    "strided": "with non-contiguous inputs",
    "channels-last": "with channels-last or transposed inputs",
    **{dtype: f"in {dtype}" for dtype in ("float64", "float32", "float16", "bfloat16")},
}


class Case(msgspec.Struct):
    """A recorded call, or one variation of it."""

    id: str
    call: Call
    variation: str
    """`recorded`, one of those above, `to-DEVICE`, or `resized-OLD-NEW`."""
    device: str
    limit: float
    group: str
    """After a crash or a hang, the rest of its group is left out."""
    has_peer: bool = False
    reference: str | None = None

    @property
    def is_resized(self) -> bool:
        return self.variation.startswith("resized-")

    @property
    def suits_a_peer(self) -> bool:
        """Half precision and invented shapes say little about another implementation."""
        return not (self.is_resized or self.variation.endswith("float16"))

    def __str__(self) -> str:
        words = [self.call.name.removesuffix(".default")]
        if self.is_resized:
            _, old, new = self.variation.split("-")
            words.append(f"with each dimension of {old} made {new}")
        elif self.variation != "recorded":
            words.append(_VARIATIONS.get(self.variation, f"on {self.device}"))
        return f"{' '.join(words)}, from {self.call.test or 'import'}"


def cases_of(calls: list[Call], devices: list[str], limit: float) -> list[Case]:
    """Recorded calls come first, so that a variation which corrupts memory cannot spoil them."""
    cases = []
    varied: Counter[str] = Counter()
    for call in {call.id: call for call in calls}.values():
        variations = ["recorded"]
        if call.size <= LARGEST_VARIED_CALL and varied[call.function] < VARIED_CALLS_PER_FUNCTION:
            varied[call.function] += 1
            variations += _variations(call, devices)
        for variation in variations:
            device = variation.removeprefix("to-") if variation[:3] == "to-" else call.device
            # One recorded call may crash the source without the others doing so.
            kind = "resized" if variation.startswith("resized-") else variation
            group = call.id if variation == "recorded" else f"{call.function} {kind}"
            if device in devices:
                cases.append(Case(f"{call.id}-{variation}", call, variation, device, limit, group))
    return sorted(cases, key=lambda case: (case.variation != "recorded", case.is_resized))


def _variations(call: Call, devices: list[str]) -> Iterator[str]:
    yield from _VARIATIONS
    # An extension function is often written for one device and for outputs that its wrapper
    # allocates, and checks neither.
    if call.kind == "extension":
        return
    yield from (f"to-{device}" for device in devices if device != call.device)
    for size in call.dimensions[:_RESIZED_DIMENSIONS] if call.size <= LARGEST_RESIZED_CALL else ():
        yield f"resized-{size}-{size * _FACTOR}"
        if size > _WIDEST_RECORD:
            yield f"resized-{size}-{size // _FACTOR}"

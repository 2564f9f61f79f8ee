"""Samples for `psa_mask`."""

from collections.abc import Iterator

from ._sample import Draw, Sample


def psa_mask(draw: Draw) -> Iterator[Sample]:
    for psa_type, name in enumerate(("collect", "distribute")):
        yield Sample(name, (draw.variable(2, 9, 3, 4), psa_type, 3))
        yield Sample(f"{name}, whole image", (draw.variable(1, 35, 3, 4), psa_type, (5, 7)))
        yield Sample(f"{name}, even window", (draw.variable(2, 8, 5, 3), psa_type, (2, 4)))
        yield Sample(
            f"{name}, window out of bounds", (draw.variable(1, 72, 2, 3), psa_type, (9, 8))
        )
        yield Sample(f"{name}, large", (draw.variable(2, 99, 12, 17), psa_type, (9, 11)))
    yield Sample("empty", (draw.variable(0, 9, 3, 4), 0, 3))

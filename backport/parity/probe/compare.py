"""Decides whether two outcomes agree, given how much the first varies by itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Iterator, Sequence

import torch

from .outcome import same

TOLERANCES = {
    "float64": (1e-9, 1e-13),
    "float32": (2e-5, 1e-7),
    "float16": (2e-3, 1e-4),
    "bfloat16": (1.6e-2, 1e-3),
    "complex128": (1e-9, 1e-13),
    "complex64": (2e-5, 1e-7),
}
"""rtol and atol. Other dtypes must be equal."""
NOISE_MARGIN = 4
# Noise above this share of a typical value is not rounding, and would excuse any fault.
_MOST_NOISE = 0.05


@dataclass
class Mismatch:
    where: str
    text: str
    error: torch.Tensor | None = None
    """For values, each element's distance from the expected one."""
    allowed: torch.Tensor | None = None
    found: str = ""
    """For anything else, what was there."""
    may_compute_the_same: bool = False
    """It is in the launches on a stand-in, and a device may not mind it."""


class Comparer:
    def __init__(self, overrides: Mapping[str, Sequence[float]], slack: float = 1) -> None:
        self._tolerances = {**TOLERANCES, **overrides}
        self._slack = slack

    def learn(self, repeats: list[dict[str, Any]], refilled: dict[str, Any]) -> dict[str, Any]:
        """Return the expected outcome, with what repeating the call showed about each tensor.

        `refilled` ran with another byte in new memory, so only unwritten elements differ.
        """
        first = repeats[0]
        noise, unwritten, unstable = {}, {}, []
        unordered: list[str] = []
        for path, value in first["leaves"].items():
            others = [run["leaves"].get(path) for run in [*repeats[1:], refilled]]
            if any(_form(other) != _form(value) for other in others):
                unstable.append(path)
                continue
            if not isinstance(value, torch.Tensor) or not value.numel():
                continue
            if all(same(other, value) for other in others):
                continue  # Avoids the float64 copies below, for large tensors.
            spread = max((float(_distance(o, value).max()) for o in others[:-1]), default=0)
            if spread and _dtype(value) not in self._tolerances:
                reordered = all(torch.equal(_sorted(other), _sorted(value)) for other in others)
                (unordered if reordered else unstable).append(path)
                continue
            moved = _distance(others[-1], value)
            garbage = moved > self._allowed(value, spread) + _MOST_NOISE * _wide(value).abs()
            garbage |= moved.isinf()
            if spread > _MOST_NOISE * _typical(value[~garbage]) or garbage.all():
                unstable.append(path)
                continue
            noise[path] = max(spread, float(moved[~garbage].max()))
            if garbage.any():
                unwritten[path] = garbage
        learned = {"noise": noise, "unwritten": unwritten, "unordered": unordered}
        return {**first, **learned, "unstable": unstable}

    def differences(
        self, expected: dict[str, Any], got: dict[str, Any], *, results_only: bool = False
    ) -> list[Mismatch]:
        if expected["error"] != got["error"]:
            return [
                Mismatch(
                    "call",
                    f"{_ending(got)}, expected: {_ending(expected)}",
                    found=str(got["error"]),
                )
            ]
        theirs, ours = expected.get("launches") or {}, got.get("launches") or {}
        if theirs and ours and not results_only and (other := _other_operators(theirs, ours)):
            return [other]
        found = [] if results_only else list(_misnamed_attributes(theirs, ours))
        paths = {**expected["leaves"], **got["leaves"]}
        sent = {*theirs.get("sent", ()), *ours.get("sent", ())}
        optional = {*theirs.get("optional", ()), *ours.get("optional", ())}
        for path in paths:
            if results_only and path in sent:
                continue
            one_sided = any(run["leaves"].get(path) is None for run in (expected, got))
            about_gradients = path.startswith(("gradient", "backward"))
            # Another implementation may differentiate other inputs, or have no backward pass.
            if results_only and about_gradients and (one_sided or "backward" in paths):
                continue
            if path in expected.get("unstable", ()):
                continue
            if difference := self._leaf(path, expected, got):
                difference.may_compute_the_same = path in optional
                found.append(difference)
        if not results_only:
            for effect in sorted(set(got.get("effects", ())) - set(expected.get("effects", ()))):
                found.append(Mismatch(f"effect {effect}", effect))
            for kernel in sorted(set(expected["kernels"]) - set(got["kernels"])):
                name, _, device = kernel.rpartition("@")
                text = f"does not reach the {device} kernel {name}, which the source uses"
                found.append(Mismatch(f"kernel {kernel}", text))
        return sorted(found, key=lambda each: each.may_compute_the_same)

    def _leaf(self, path: str, expected: dict[str, Any], got: dict[str, Any]) -> Mismatch | None:
        want, have = expected["leaves"].get(path), got["leaves"].get(path)
        if _form(want) != _form(have):
            return Mismatch(
                path, f"{path} is {_form(have)}, expected {_form(want)}", found=_form(have)
            )
        if not isinstance(want, torch.Tensor) or same(want, have):
            return None
        if path in expected.get("unordered", ()):
            want, have = _sorted(want), _sorted(have)
        error = _distance(have, want)
        ignored = expected.get("unwritten", {}).get(path)
        if ignored is not None:
            error, want = error.masked_fill(ignored, 0), want.masked_fill(ignored, 0)
        allowed = self._allowed(want, expected.get("noise", {}).get(path, 0))
        wrong = error > allowed
        if not wrong.any():
            return None
        worst = int((error / allowed.clamp_min(1e-300)).masked_fill(~wrong, 0).argmax())
        place: list[int] = []
        rest = worst
        for size in reversed(want.shape):
            rest, index = divmod(rest, size)
            place.insert(0, index)
        at = [tensor.flatten()[worst].item() for tensor in (have, want, error, allowed)]
        text = (
            f"{path}{place or ''} is {at[0]:.9g}, expected {at[1]:.9g}: off by {at[2]:.3g} "
            f"where {at[3]:.3g} is allowed; {int(wrong.sum())} of {want.numel()} elements differ"
        )
        return Mismatch(path, text, error, allowed)

    def with_rounding(
        self, expected: dict[str, Any], nearby: list[dict[str, Any]], inputs: list[torch.Tensor]
    ) -> dict[str, Any]:
        """Add the noise that calls with almost the same inputs show, as in a sum that cancels."""
        noise = dict(expected["noise"])
        sent = (expected.get("launches") or {}).get("sent", ())
        largest_input = max(map(_largest, inputs), default=0)
        dtypes = (tensor.dtype for tensor in inputs)
        coarsest = max(dtypes, key=lambda dtype: torch.finfo(dtype).eps, default=torch.float64)
        for path, value in expected["leaves"].items():
            if not (
                isinstance(value, torch.Tensor) and value.is_floating_point() and value.numel()
            ):
                continue
            # More than this is a jump, as at a threshold, and would excuse a fault there.
            share = min(torch.finfo(value.dtype).eps ** 0.5, _MOST_NOISE / NOISE_MARGIN)
            most = share * max(_largest(value), largest_input)
            finer = _precision_beside(value, coarsest) if path in sent else 1
            for other in (run["leaves"].get(path) for run in nearby):
                if isinstance(other, torch.Tensor) and other.shape == value.shape:
                    moved = _distance(other, value)
                    rounding = finer * float(moved.masked_fill(moved > most, 0).max())
                    noise[path] = max(noise.get(path, 0), rounding)
        return {**expected, "noise": noise}

    def tolerance(self, want: torch.Tensor, noise: float) -> tuple[float, float]:
        """Return the relative and the absolute tolerance for a tensor's elements."""
        rtol, atol = self._tolerances.get(_dtype(want), (0, 0))
        # A sum that nearly cancels has the rounding error of its typical terms.
        return self._slack * rtol, self._slack * (
            atol + rtol * _typical(want)
        ) + NOISE_MARGIN * noise

    def _allowed(self, want: torch.Tensor, noise: float) -> torch.Tensor:
        rtol, atol = self.tolerance(want, noise)
        return atol + rtol * torch.nan_to_num(_wide(want).abs(), nan=0, posinf=0)


def _other_operators(theirs: dict[str, Any], ours: dict[str, Any]) -> Mismatch | None:
    """If other operators are launched, their made-up outputs say nothing about the results."""
    expected, got = Counter(theirs["operators"]), Counter(ours["operators"])
    lost, new = (
        ", ".join(f"`{name}`" for name in each) for each in (expected - got, got - expected)
    )
    if not new:
        text = f"does not launch {lost}, which the source does"
        return Mismatch("operators", text, found=lost) if lost else None
    text = f"launches {new}, where the source launches {lost or 'nothing'}"
    return Mismatch("operators", text, found=f"{new} {lost}", may_compute_the_same=True)


def _misnamed_attributes(theirs: dict[str, Any], ours: dict[str, Any]) -> Iterator[Mismatch]:
    for launch, expected in theirs.get("attributes", {}).items():
        got = ours.get("attributes", {}).get(launch, {})
        lost, new = [n for n in expected if n not in got], [n for n in got if n not in expected]
        if lost and new:
            text = f"{launch}: attribute `{new[0]}`, where the source has `{lost[0]}`"
            yield Mismatch(expected[lost[0]], text, found="None")


def has_values(expected: dict[str, Any]) -> bool:
    """Whether this outcome has stable values, so that agreeing with it is evidence."""
    if any(path.startswith("result") for path in expected["unstable"]):
        return False
    return any(
        value.numel() if isinstance(value, torch.Tensor) else isinstance(value, (bool, int))
        for path, value in expected["leaves"].items()
        if path not in expected["unchanged"] and path not in expected["unstable"]
    )


def have_similar_values(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether the tensors that two calls computed are roughly equal, whatever their dtypes."""
    sent = (one.get("launches") or {}).get("sent", ())
    for path, value in one["leaves"].items():
        if isinstance(value, torch.Tensor) and not path.startswith("gradient") and path not in sent:
            theirs = other["leaves"].get(path)
            if not isinstance(theirs, torch.Tensor) or theirs.shape != value.shape:
                return False
            size = torch.nan_to_num(_wide(theirs).abs(), nan=0, posinf=0) + _typical(theirs)
            if (_distance(value, theirs) > _MOST_NOISE * size).any():
                return False
    return True


def as_expected(outcome: dict[str, Any], learned: dict[str, Any]) -> dict[str, Any]:
    """Return an outcome of one run, with what `learned` knows of how that call varies."""
    masks = {
        path: mask
        for path, mask in learned["unwritten"].items()
        if getattr(outcome["leaves"].get(path), "shape", None) == mask.shape
    }
    variability = {key: learned[key] for key in ("noise", "unordered", "unstable")}
    return {**outcome, **variability, "unwritten": masks}


def adds_nothing(before: list[Mismatch], after: list[Mismatch]) -> bool:
    """Whether every difference after the pick was there before it, and is no larger."""
    earlier = {difference.where: difference for difference in before}
    for now in after:
        then = earlier.get(now.where)
        if not then:
            return False
        if now.error is None or then.error is None or now.allowed is None:
            if now.found != then.found or (now.error is None) != (then.error is None):
                return False
        elif now.error.shape != then.error.shape or (now.error > then.error + now.allowed).any():
            return False
    return True


def _ending(outcome: dict[str, Any]) -> str:
    if outcome["error"] == "missing":
        return f"cannot be called ({outcome['message']})"
    return f"raises {outcome['error']} ({outcome['message']})" if outcome["error"] else "returns"


def _dtype(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).replace("torch.", "")


def _form(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{_dtype(value)} of shape {list(value.shape)}"
    return repr(value)[:200]


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def _sorted(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.flatten().long().sort().values


def _largest(tensor: torch.Tensor) -> float:
    return float(torch.nan_to_num(_wide(tensor).abs(), nan=0, posinf=0).max())


def _precision_beside(value: torch.Tensor, coarse: torch.dtype) -> float:
    """A value that was computed in a wider dtype than its inputs has that much less rounding."""
    if same(value.to(coarse).to(value.dtype), value):
        return 1
    return torch.finfo(value.dtype).eps / torch.finfo(coarse).eps


def _typical(tensor: torch.Tensor) -> float:
    sizes = _wide(tensor).abs()
    sizes = sizes[sizes.isfinite() & (sizes > 0)]
    return float(sizes.median()) if sizes.numel() else 0.0


def _distance(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Return |one - other|. NaN and each infinity are 0 from themselves and inf from the rest."""
    a, b = _wide(one), _wide(other)
    distance = torch.nan_to_num((a - b).abs(), nan=float("inf"), posinf=float("inf"))
    if not (one.is_floating_point() or one.is_complex()):
        # float64 cannot tell large integers apart.
        return torch.maximum(distance, (one != other).double())
    return distance.masked_fill((a == b) | (a.isnan() & b.isnan()), 0)

"""States how one call's outcomes on the four commits relate. parity/blame.py draws conclusions."""

from __future__ import annotations

from typing import Any

from .compare import Comparer, Mismatch, adds_nothing, as_expected


def peer_mismatches(outcome: dict[str, Any]) -> list[Mismatch]:
    return [Mismatch(**fields) for fields in outcome.get("against_peer", ())]


def relate(
    comparer: Comparer, expected: dict[str, Any], outcomes: dict[str, dict[str, Any]]
) -> list[str]:
    """List the facts that hold. `outcomes` has the commits on which the call ran."""

    def differences(one: str, other: str, **how: bool) -> list[Mismatch]:
        return comparer.differences(as_expected(outcomes[one], expected), outcomes[other], **how)

    def have(*sides: str) -> bool:
        return all(side in outcomes for side in sides)

    def agree(one: str, other: str) -> bool:
        return have(one, other) and not differences(one, other) and not differences(other, one)

    def knows(side: str) -> bool:
        """Whether it takes the call, or refuses one that a test expects to be refused."""
        error = outcomes[side]["error"] if have(side) else "missing"
        return not error or (bool(expected["error"]) and error not in ("missing", "stopped"))

    facts = {
        "parent-ran": have("source-parent"),
        "source-ran": have("source"),
        "parent-knows": knows("source-parent"),
        "source-knows": knows("source"),
        "backport-refuses": have("backport") and not knows("backport"),
        "altered": have("source-parent", "source") and not agree("source-parent", "source"),
        "same-before": agree("source-parent", "target"),
        "differed-before": have("source-parent", "target") and not agree("source-parent", "target"),
        "same-after": agree("source", "backport"),
        "draws": bool(expected.get("draws")),
    }
    if have("source", "target", "backport"):
        target, backport = outcomes["target"], outcomes["backport"]
        refusal = not knows("backport") and backport["error"] == target["error"]
        # A backward pass that the release branch never had is refused in the same sense.
        if "backward" in target["leaves"] and "backward" in backport["leaves"]:
            had_one = (
                have("source-parent") and "backward" not in outcomes["source-parent"]["leaves"]
            )
            refusal = had_one and not differences("source", "backport", results_only=True)
        facts["refused-before"] = refusal
        if have("source-parent"):
            before = differences("source-parent", "target") + peer_mismatches(target)
            after = differences("source", "backport") + peer_mismatches(backport)
            facts["no-worse"] = adds_nothing(before, after)
    return [fact for fact, holds in facts.items() if holds]

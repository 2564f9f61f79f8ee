"""What a file's structure says about each of its lines."""

from dataclasses import dataclass, field

NONE: frozenset[str] = frozenset()


@dataclass
class Lines:
    """All by line number, from 1."""

    guards: dict[int, frozenset[str]] = field(default_factory=dict)
    """The devices that alone reach the line."""
    mentions: dict[int, frozenset[str]] = field(default_factory=dict)
    """The devices that its statement names."""
    scopes: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """The code that says which op it serves, innermost first."""
    listings: set[int] = field(default_factory=set)
    """Lines of imports and `__all__`, which name many devices and run on all of them."""

    def devices(self, number: int) -> frozenset[str]:
        return self.guards.get(number, NONE) | self.mentions.get(number, NONE)

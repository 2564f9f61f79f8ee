"""The base of every table of the config."""

from msgspec import Struct


class Section(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    """Keys are written in kebab-case, and an unknown one is an error."""

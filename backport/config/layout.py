"""`[layout]`: overrides for which op and device a file belongs to."""

from backport.config.section import Section


class LayoutConfig(Section, frozen=True):
    ops: dict[str, list[str]] = {}
    """Glob patterns of each op's files."""
    devices: dict[str, list[str]] = {}
    """Glob patterns of each device's files."""

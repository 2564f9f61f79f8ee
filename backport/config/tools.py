"""`[[generated]]` and `[[formatted]]`: files that a command writes."""

from backport.config.section import Section


class ToolConfig(Section, frozen=True):
    paths: list[str]
    """Glob patterns of the files."""
    command: str

    def __post_init__(self) -> None:
        if not self.paths or not all(path.strip() for path in self.paths):
            raise ValueError('`paths` must name the files, as in ["uv.lock"]')
        if not self.command.strip() or "\0" in self.command:
            raise ValueError("`command` must be a line for the shell")

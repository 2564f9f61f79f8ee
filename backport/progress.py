"""How stages tell a front end what they are doing, without printing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Update = Callable[[str], None]


class Progress:
    """Shows nothing. Front ends override both methods."""

    @contextmanager
    def step(self, title: str) -> Iterator[Update]:
        """Wrap a long step. Call the yielded function with its latest detail."""
        yield lambda detail: None

    def note(self, text: str) -> None:
        """Show one message."""


SILENT = Progress()
